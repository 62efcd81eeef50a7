"""Users on real servers, judged by logging in."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from pymongo.errors import OperationFailure, PyMongoError

from controlplane.accounts.models import Event
from provisioning.domain.limits import Restriction
from provisioning.drivers import customers, restrictions, sandboxes
from provisioning.drivers import logins as driver
from provisioning.drivers.connections import Access
from provisioning.users import sync
from tests.support.database_users import (
    LOGIN_REFUSED,
    UNAUTHORIZED,
    Users,
    data_at,
    refusal_of_write,
    tend_after,
)
from tests.support.inside import database_on, sandbox_beside
from tests.support.plain_set import PlainSet, eventually
from tests.support.programs import shared_mongod
from tests.support.waiting import until

pytestmark = pytest.mark.real


class Died(BaseException):
    pass


def names_in(data):
    return sorted(user["user"] for user in data.command("usersInfo")["users"])


@contextmanager
def reconnecting_writer(config):
    """Logs in afresh for every write, with whatever `config["uri"]` is by then. Yields (uri, refusal)s."""
    attempts, over = [], threading.Event()

    def write():
        while not over.is_set():
            uri = config["uri"]
            try:
                attempts.append((uri, refusal_of_write(uri)))
            except PyMongoError as error:
                attempts.append((uri, repr(error)))

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield attempts
    finally:
        over.set()
        thread.join()


def await_more(attempts):
    wanted = len(attempts) + 3
    until(lambda: len(attempts) >= wanted)


def test_a_user_has_its_rights_until_it_is_removed(users, live_data):
    writer, reader = users.add("app"), users.add("reports", "read")
    assert (refusal_of_write(writer), refusal_of_write(reader)) == (None, UNAUTHORIZED)
    with data_at(reader) as data:
        assert data.notes.count_documents({}) == 1
        assert users.remove("reports") == 204
        with pytest.raises(OperationFailure):
            data.notes.count_documents({})
    assert (refusal_of_write(reader), names_in(live_data)) == (LOGIN_REFUSED, ["app"])


def test_a_rotation_costs_a_writer_that_reconnects_no_write(users, live_data):
    old = users.add("app")
    with reconnecting_writer(config := {"uri": old}) as attempts:
        await_more(attempts)
        new = users.post("app/rotate/", 200)["uri"]
        await_more(attempts)
        config["uri"] = users.get("connection/")["uri"]
        await_more(attempts)
        assert users.post("app/retire/", 200)["state"] == "active"
        await_more(attempts)
    assert set(attempts) == {(old, None), (new, None)}
    assert live_data.notes.count_documents({}) == len(attempts)
    assert (refusal_of_write(old), names_in(live_data)) == (LOGIN_REFUSED, ["app.2"])


def test_only_a_timer_that_was_chosen_retires_the_old_password(users, live_data):
    users.add("app"), users.add("worker")
    users.post("app/rotate/", 200, retire_after_minutes=60)
    users.post("worker/rotate/", 200)
    tend_after(minutes=59)
    assert names_in(live_data) == ["app", "app.2", "worker", "worker.2"]
    tend_after(days=400)
    assert names_in(live_data) == ["app.2", "worker", "worker.2"]
    assert Event.objects.get(kind="database_user.retired").actor is None


@pytest.mark.parametrize("point", ["ensure", "confirm"])
def test_a_rotation_whose_request_dies_is_finished_and_its_timer_starts_then(users, monkeypatch, point):
    def die(*_):
        raise Died

    old = users.add("app")
    with monkeypatch.context() as patch:
        patch.setattr(driver, point, die)
        with pytest.raises(Died):
            users.post("app/rotate/", 200, retire_after_minutes=5)
    assert (users.states, users.get("connection/")["uri"]) == ({"app": "rotating"}, old)
    tend_after(hours=1)
    tend_after(hours=1, minutes=2)
    new = users.get("connection/")["uri"]
    assert (new != old, refusal_of_write(old), refusal_of_write(new)) == (True, None, None)


def test_a_name_that_is_added_again_inherits_nothing_from_an_unfinished_removal(users, monkeypatch):
    users.add("app")
    first = users.add("reports")
    with monkeypatch.context() as patch:
        patch.setattr(sync, "apply_pending", lambda database: None)
        assert (users.remove("reports"), users.states["reports"]) == (202, "removing")
    second = users.add("reports", "read")
    tend_after(minutes=1)
    assert (refusal_of_write(first), refusal_of_write(second)) == (LOGIN_REFUSED, UNAUTHORIZED)


def test_the_second_look_undoes_what_a_slow_attempt_did_afterwards(users, live_data, lone_server):
    uri, _ = users.add("app"), users.add("reports")
    users.remove("reports")
    server = Access(lone_server.key, "").member(lone_server.members[0].address)
    customers.create_user(server, live_data.name, "reports", "late")
    live_data.command("dropUser", "app")
    live_data.command("createUser", "an-operators", pwd="x", roles=[])
    tend_after(minutes=1)
    assert (names_in(live_data), refusal_of_write(uri)) == (["an-operators", "app"], None)
    assert not users.database.removed_users.exists()
    assert not users.database.users.exclude(check_at=None).exists()


def test_a_sandboxs_new_users_share_its_quota_and_its_walls(api_as, outsider, other_team, users, lone_server):
    sandbox = Users(api_as(outsider), sandbox_beside(users.database, other_team))
    server = Access(lone_server.key, "").member(lone_server.members[0].address)
    namespace = sandbox.database.namespace
    sandboxes.create_roles(server, namespace)
    restrictions.apply(lone_server.client(), namespace, Restriction.QUOTA, is_sandbox=True)
    uris = [sandbox.add("app"), sandbox.post("app/rotate/", 200)["uri"]]
    assert [*map(refusal_of_write, uris)] == [UNAUTHORIZED] * 2
    restrictions.apply(lone_server.client(), namespace, Restriction.NONE, is_sandbox=True)
    assert [*map(refusal_of_write, uris)] == [None] * 2
    with data_at(uris[1]) as data, pytest.raises(OperationFailure, match="not authorized"):
        data.client[users.database.namespace].notes.find_one()
    sandboxes.drop(server, namespace)


def test_the_python_snippet_runs_as_it_is(users, live_data):
    users.add("app"), users.add("reports", "read")
    live_data.orders.insert_one({})
    found = users.get("snippets/?user=Reports&read_preference=secondary_preferred")["snippets"]
    code = next(snippet["code"] for snippet in found if snippet["language"] == "python")
    code += "print(db.read_preference.mongos_mode, db.command('connectionStatus')['authInfo'])"
    done = subprocess.run([sys.executable], input=code, capture_output=True, text=True, timeout=120)
    assert done.stdout.startswith("['orders']\nsecondaryPreferred "), done.stderr
    assert "'user': 'reports'" in done.stdout


@pytest.mark.slow
def test_a_user_that_an_election_takes_back_is_made_again(api_as, member, team, monkeypatch):
    with PlainSet(shared_mongod("8.0.23"), auth=True) as servers:
        users = Users(api_as(member), database_on(servers, team))
        users.database.users.all().delete()
        old, namespace = users.add("app"), users.database.namespace
        primary = servers.primary()
        others = [other for other in servers.members if other is not primary]
        for other in others:
            other.kill()
        with monkeypatch.context() as patch:
            patch.setattr(sync, "ATTEMPT_SECONDS", 3)
            users.post("app/rotate/", 202)
            sync.reconcile()
        assert names_in(servers.client(primary)[namespace]) == ["app", "app.2"]
        assert (users.states, users.get("connection/")["uri"]) == ({"app": "rotating"}, old)

        primary.kill()
        for other in others:
            other.restart()
        assert names_in(servers.client()[namespace]) == ["app"]
        eventually(lambda: sync.reconcile() or users.states == {"app": "overlapping"}, 120)
        new = users.get("connection/")["uri"]
        assert (new != old, refusal_of_write(old), refusal_of_write(new)) == (True, None, None)
