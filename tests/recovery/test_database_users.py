"""Users' rows from an archive, beside a real server whose users have moved on. Judged by logging in."""

import pytest

from controlplane.accounts import record
from provisioning.hosts import after_restore
from provisioning.models import Database, DatabaseUser
from provisioning.models.logins import RemovedUser
from provisioning.users import inventory
from tests.support.database_users import LOGIN_REFUSED, Users, refusal_of_write, tend_after
from tests.support.rows.databases import make_database

pytestmark = pytest.mark.real


@pytest.fixture
def users(api_as, member, live_database):
    live_database.users.all().delete()
    return Users(api_as(member), live_database)


def back_up():
    return [list(model.objects.all()) for model in (Database, DatabaseUser, RemovedUser)]


def restore(archive):
    Database.objects.bulk_update(archive[0], ["allow_list"])
    for model, rows in zip((DatabaseUser, RemovedUser), archive[1:], strict=True):
        model.objects.all().delete()
        model.objects.bulk_create(rows)
    record.catch_up()
    after_restore.cancel_stale_work()


def allow(users, *addresses):
    body = {"addresses": addresses, "accept_disconnects": True}
    return users.api.put(f"{users.root}/allow-list/", body, format="json")


def test_a_later_change_brings_back_no_removed_user_and_no_retired_password(users):
    retired, removed = users.add("app"), users.add("former")
    archive = back_up()
    in_use = users.post("app/rotate/", 200)["uri"]
    users.post("app/retire/", 200)
    users.remove("former")
    added = users.add("later")
    restore(archive)

    # It has every user made again that MongoDB lacks.
    assert allow(users, "127.0.0.0/8").status_code == 200
    tend_after(minutes=2)
    assert [refusal_of_write(uri) for uri in (retired, removed)] == [LOGIN_REFUSED] * 2
    shown = users.get("connection/")["uri"]
    assert [refusal_of_write(uri) for uri in (in_use, added, shown)] == [None] * 3
    assert users.states == {"app": "overlapping", "later": "overlapping"}
    users.post("app/retire/", 200)
    users.remove("later")
    assert [refusal_of_write(uri) for uri in (in_use, added, shown)] == [LOGIN_REFUSED, LOGIN_REFUSED, None]


def test_users_that_are_still_true_stay_and_a_timed_retirement_still_happens(users):
    old = users.add("app")
    new = users.post("app/rotate/", 200, retire_after_minutes=30)["uri"]
    restore(back_up())
    inventory.reconcile()
    assert (users.get("connection/")["uri"], refusal_of_write(old)) == (new, None)
    tend_after(minutes=31)
    assert (refusal_of_write(old), refusal_of_write(new)) == (LOGIN_REFUSED, None)


def test_a_timed_retirement_spares_a_name_that_was_given_again(users):
    users.add("app"), users.add("job")
    users.post("job/rotate/", 200, retire_after_minutes=30)
    archive = back_up()
    users.remove("job")
    again = users.add("job")
    restore(archive)
    inventory.reconcile()
    tend_after(minutes=31)
    assert refusal_of_write(again) is None


def test_a_removal_and_a_rotation_that_mongodb_had_not_confirmed(users, monkeypatch):
    users.add("app")
    removed = users.add("former")
    with monkeypatch.context() as stalled:
        stalled.setattr("provisioning.users.sync.apply_pending", lambda database: None)
        users.remove("former")
        users.post("app/rotate/", 202)
    restore(back_up())
    inventory.reconcile()
    assert (refusal_of_write(removed), users.states) == (LOGIN_REFUSED, {"app": "active"})
    assert refusal_of_write(users.post("app/rotate/", 200)["uri"]) is None


def test_several_old_passwords_are_all_removed_with_their_user(users):
    users.add("app")
    first = users.add("job")
    archive = back_up()
    second = users.post("job/rotate/", 200)["uri"]
    restore(archive)
    users.remove("job")
    assert [refusal_of_write(uri) for uri in (first, second)] == [LOGIN_REFUSED] * 2


def test_an_allow_list_that_was_narrowed_since_covers_new_users_too(users):
    users.add("app")
    archive = back_up()
    allow(users, "192.0.2.0/24")
    restore(archive)
    assert refusal_of_write(users.add("later")) == LOGIN_REFUSED
    assert users.get("allow-list/") == {"addresses": ["192.0.2.0/24"], "is_applied": True}


def test_while_mongodb_is_silent_no_user_changes_and_a_recovery_reuses_no_password(team, member, api_as):
    database = make_database(team)
    restore(back_up())
    assert Users(api_as(member), database).post("app/rotate/", 409)["code"] == "awaiting_inventory"
    inventory.reconcile()
    assert not inventory.due().exists()
    inventory.prepare_recovery(database)
    assert database.users.get().password != "the-password"
