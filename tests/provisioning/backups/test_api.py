"""The routes and pages of backups: who may use them, and what they refuse."""

from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from provisioning.backups import policies
from provisioning.backups.views import urlpatterns
from provisioning.drivers import store
from provisioning.models import Backup, BackupPolicy, Database, Operation
from provisioning.restores.views import urlpatterns as restore_pages
from tests.support.rows.databases import make_backup, make_database, make_slice
from tests.support.rows.pages import url, words

HOUR = timedelta(hours=1)
NEW = {"name": "new", "plan": "single"}
POLICY = {"every_hours": 12, "keep_days": 9, "drill_every_days": 1}
# The least role that may call it, and what that role gets.
ROUTES = [
    ("get", "databases/{database}/backups/", None, "viewer", 200),
    ("post", "databases/{database}/backups/", {}, "member", 202),
    ("get", "databases/{database}/backup-policy/", None, "viewer", 200),
    ("patch", "databases/{database}/backup-policy/", POLICY, "member", 200),
    ("patch", "databases/{database}/backup-policy/", {"keep_days": 2}, "owner", 200),
    ("get", "databases/{database}/restore-window/", None, "viewer", 200),
    ("post", "databases/{database}/restore/", NEW | {"backup": "{backup}"}, "member", 202),
    ("post", "databases/{database}/clone/", NEW, "member", 202),
    ("get", "databases/{database}/expiry/", None, "viewer", 200),
    ("post", "databases/{database}/resume-expiry/", {}, "member", 409),
    ("get", "backups/{backup}/", None, "viewer", 200),
    ("post", "backups/{backup}/drill/", {}, "member", 202),
    ("post", "databases/{database}/restore-in-place/", {"backup": "{backup}"}, "owner", 202),
    (
        "post",
        "databases/{database}/restore-collections/",
        {"backup": "{backup}", "collections": "a"},
        "member",
        202,
    ),
    ("post", "backups/{backup}/prepare-download/", {}, "member", 409),
    ("get", "backups/{backup}/download/", None, "member", 200),
    ("delete", "backups/{backup}/", None, "owner", 204),
]
PAGES = {
    "backups": (None, "viewer"),
    "back_up": ({}, "member"),
    "backup_policy": (POLICY, "member"),
    "restore": (None, "member"),
    "restore_in_place": (None, "owner"),
    "restore_collections": (None, "member"),
    "clone": (NEW, "member"),
    "expiry": (None, "viewer"),
    "resume_expiry": ({}, "member"),
    "drill": ({}, "member"),
    "prepare_download": ({}, "member"),
    "download": (None, "member"),
    "delete_backup": ({}, "owner"),
}
RANKS = ["viewer", "member", "owner"]


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture
def backup(database):
    sums = store.put("download/SHA256SUMS", f"{store.put('download/0', b'data').sha256}  0".encode())
    download = {"folder": "download", "parts_sha256": sums.sha256, "sha256": "", "bytes": 4}
    return make_backup(database, 9 * HOUR, download=download)


@pytest.fixture
def callers(viewer, member, owner, outsider):
    return {"nobody": None, "outsider": outsider, "viewer": viewer, "member": member, "owner": owner}


def state():
    return [list(model.objects.values()) for model in (Operation, Backup, BackupPolicy)]


def test_a_route_serves_only_those_whose_role_allows_it(api_as, callers, database, backup):
    ids = {"database": database.pk, "deployment": database.deployment_id, "backup": backup.pk}
    for method, route, body, least, success in ROUTES:
        body = body and {name: str(value).format(**ids) for name, value in body.items()}
        for who, user in callers.items():
            with transaction.atomic():
                before = state()
                response = getattr(api_as(user), method)(
                    f"/api/v1/{route.format(**ids)}", body, format="json"
                )
                allowed = who in RANKS[RANKS.index(least) :]
                refused = {"nobody": 401, "outsider": 404}.get(who, 403)
                assert response.status_code == (success if allowed else refused), (route, who)
                assert allowed or state() == before
                assert not response.streaming or response.getvalue() == b"data"
                transaction.set_rollback(True)
    listed = [
        len(api_as(callers[who]).get("/api/v1/backups/").json()["results"]) for who in ("viewer", "outsider")
    ]
    assert listed == [1, 0]


def test_a_page_serves_only_those_whose_role_allows_it(browse_as, callers, database, backup):
    assert {*PAGES, "deleted_databases"} == {route.name for route in urlpatterns + restore_pages}
    for who, user in callers.items():
        client = browse_as(user)
        for route in (route for route in urlpatterns if route.name in PAGES):
            (body, least), row = (
                PAGES[route.name],
                backup if str(route.pattern).startswith("backups") else database,
            )
            with transaction.atomic():
                before, address = state(), url(route.name, row)
                response = client.get(address) if body is None else client.post(address, body)
                if who in RANKS[RANKS.index(least) :]:
                    assert response.status_code == (200 if body is None else 302), (route.name, who)
                    assert not response.streaming or response.getvalue() == b"data"
                else:
                    assert response.status_code == {"nobody": 302, "outsider": 404}.get(who, 403)
                    assert state() == before
                transaction.set_rollback(True)


def test_a_restore_that_cannot_work_names_the_cause_and_makes_nothing(api_as, member, team, database, backup):
    make_backup(database, 2 * HOUR)
    make_slice(database, 10 * HOUR, 6 * HOUR)
    make_slice(database, 3 * HOUR, HOUR)
    others = make_backup(make_database(team, "other"))

    def ask(**body):
        if isinstance(body.get("at"), timedelta):
            body["at"] = (timezone.now() - body["at"]).isoformat()
        return api_as(member).post(f"/api/v1/databases/{database.pk}/restore/", {"name": "new"} | body)

    refusals = [
        (ask(), "either a backup or a time"),
        (ask(backup=backup.pk, at=HOUR), "either a backup or a time"),
        (ask(backup=others.pk), "shop has no backup"),
        (ask(backup=backup.pk, name="shop"), "already has a database named shop"),
        (ask(at="whenever"), "Write the time like"),
        (ask(at=-HOUR), "is in the future"),
        (ask(at=10 * HOUR), "The oldest backup is from"),
        (ask(at=4 * HOUR), "was not captured"),
        (ask(at=2.5 * HOUR), "was not captured"),
        (ask(at=HOUR / 2), "was not captured"),
    ]
    assert [cause for response, cause in refusals if cause not in response.json().get("detail", "")] == []
    assert Database.objects.count() == 2

    policies.replan(database)
    accepted = [ask(at=7 * HOUR, name="a"), ask(at=1.5 * HOUR, name="b"), ask(at=HOUR / 2, name="c")]
    assert [response.json()["params"]["backup"] == str(backup.pk) for response in accepted] == [
        True,
        False,
        False,
    ]
    assert (
        api_as(member).get(f"/api/v1/databases/{accepted[0].json()['database']}/").json()["namespace"]
        == "shop"
    )


def test_a_backup_that_is_being_read_and_the_version_that_it_needs_cannot_be_deleted(
    api_as, operator, database
):
    api, backup = api_as(operator), make_backup(database, version="6.0.16")
    api.post(f"/api/v1/backups/{backup.pk}/drill/")
    assert api.delete(f"/api/v1/backups/{backup.pk}/").json()["code"] == "backup_in_use"
    assert api.delete("/api/v1/versions/6.0.16/").json()["code"] == "version_in_use"


def test_the_tab_shows_the_proof_the_window_and_its_hole(browse_as, viewer, database, backup):
    client = browse_as(viewer)
    assert "Last test restore Not yet" in words(client.get(url("backups", database)))
    make_backup(database, 2 * HOUR, proven_at=timezone.now() - HOUR)
    make_slice(database, 10 * HOUR, 6 * HOUR)
    make_slice(database, 3 * HOUR, HOUR)
    page = client.get(url("backups", database))
    assert "Last test restore an hour ago" in words(page)
    assert [word for word in words(page, "window").split() if word in ("Restorable", "Gap")] == [
        "Restorable",
        "Gap",
        "Restorable",
    ]


def test_a_deleted_database_is_listed_for_its_team_while_it_has_a_backup(
    browse_as, callers, database, backup
):
    Database.objects.update(deleted_at=timezone.now())

    def lists(who):
        return "shop" in words(browse_as(callers[who]).get(url("deleted_databases")))

    assert (lists("viewer"), lists("outsider")) == (True, False)
    Backup.objects.update(state="discarded")
    assert not lists("viewer")


def test_a_fourth_download_is_refused_until_one_has_ended(api_as, member, backup):
    def download():
        return api_as(member).get(f"/api/v1/backups/{backup.pk}/download/")

    under_way = [download() for _ in range(3)]
    assert (download().status_code, download().json()["code"]) == (429, "too_many_downloads")
    assert [response.getvalue() for response in under_way] == [b"data"] * 3
    assert download().getvalue() == b"data"


def test_an_empty_change_of_the_policy_changes_nothing(api_as, member, database):
    route = f"/api/v1/databases/{database.pk}/backup-policy/"
    assert (
        api_as(member)
        .generic("PATCH", route, content_type="application/x-www-form-urlencoded")
        .json()["point_in_time"]
    )


@pytest.mark.parametrize(
    ("query", "first_step"), [("", "delete_choose_copy"), ("?backup=false", "delete_members")]
)
def test_an_owner_can_decline_the_last_backup(api_as, owner, database, query, first_step):
    api_as(owner).delete(f"/api/v1/databases/{database.pk}/{query}")
    assert Operation.objects.get().step == first_step


def test_a_restore_in_place_shows_what_is_discarded_and_needs_the_name(browse_as, owner, database, backup):
    browser, address = browse_as(owner), url("restore_in_place", database) + f"?backup={backup.pk}"
    restores = Operation.objects.filter(kind="restore_in_place")
    review = browser.get(address)
    assert f"Every write after {backup.consistent_at:%Y-%m-%d %H:%M:%S}" in words(review, "restore-in-place")
    assert "Change streams end" in words(review, "restore-in-place")
    form = {"backup": backup.pk, "confirmed": review.context["review"]["iso"], "name": database.name}
    for wrong in ({"name": "another"}, {"confirmed": "another backup's time"}):
        assert (browser.post(address, form | wrong).status_code, restores.count()) == (200, 0)
    assert (browser.post(address, form).status_code, restores.count()) == (302, 1)


def test_a_database_that_is_switching_over_is_not_deleted(api_as, owner, database, backup):
    api, route = api_as(owner), f"/api/v1/databases/{database.pk}/"
    started = api.post(f"{route}restore-in-place/", {"backup": backup.pk}).json()
    assert api.post(f"{route}restore-in-place/", {"backup": backup.pk}).json()["code"] == "already_requested"
    restore = Operation.objects.get(pk=started["id"])
    Operation.objects.filter(pk=restore.pk).update(memory=restore.memory | {"is_ending": True})
    assert api.delete(route).json()["code"] == "switching_over"
