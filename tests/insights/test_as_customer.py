from concurrent.futures import ThreadPoolExecutor

import pytest
from django.utils import timezone
from pymongo.errors import OperationFailure

from controlplane.refusals import Refusal
from insights.as_customer import as_customer, page_clients
from insights.mongo_errors import mongo_refusals
from provisioning.drivers import customers
from provisioning.models import Database
from provisioning.runtime import members
from tests.support.inside import database_on, sandbox_beside
from tests.support.plain_set import PlainSet, eventually
from tests.support.programs import shared_mongod

pytestmark = pytest.mark.real


def count(database, **how):
    with as_customer(database, timeout=30, **how) as db:
        return db.things.count_documents({})


def refusal(database, act, **how):
    with pytest.raises(Refusal) as raised, mongo_refusals(), as_customer(database, **how) as db:
        act(db)
    return raised.value.status, raised.value.code


def test_the_server_holds_each_user_to_its_rights(live_database, other_team):
    neighbour = sandbox_beside(live_database, other_team)
    with as_customer(live_database, writes=True) as db:
        db.things.insert_one({"_id": 1})
        with pytest.raises(OperationFailure, match="not authorized"):
            db.client.admin.command("serverStatus")
    assert (count(live_database), count(neighbour)) == (1, 0)
    assert refusal(live_database, lambda db: db.things.insert_one({})) == (403, "not_allowed")
    peek = lambda db: db.client[live_database.namespace].things.find_one()  # noqa: E731
    assert refusal(neighbour, peek, writes=True) == (403, "not_allowed")


def test_first_uses_at_once_all_work(live_database):
    loaded = Database.objects.prefetch_related("deployment__members").get(pk=live_database.pk)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, [loaded] * 4)) == [0] * 4


def test_users_that_a_restore_dropped_or_brought_along_are_made_right(live_database, live_data):
    assert count(live_database) == 0
    live_data.command("dropAllUsersFromDatabase")
    live_data.command("dropAllRolesFromDatabase")
    assert count(live_database) == 0

    deployment = live_database.deployment
    primary = members.endpoint(deployment, deployment.members.get().address)
    customers.create_user(primary, live_database.namespace, "changeover-writer", "the source's password")
    assert count(live_database, writes=True) == 0


def test_clients_are_reused_and_do_not_pile_up(live_database, other_team, monkeypatch):
    def client_of(database):
        with as_customer(database) as db:
            return db.client

    page_clients.close_idle()
    monkeypatch.setattr(page_clients, "max_idle", 1)
    first = client_of(live_database)
    assert client_of(live_database) is first
    second = client_of(sandbox_beside(live_database, other_team))
    eventually(lambda: first._closed)
    assert not second._closed

    monkeypatch.setattr(page_clients, "idle_seconds", 0.05)
    monkeypatch.setattr(page_clients, "_timer", None)
    last = client_of(live_database)
    eventually(lambda: last._closed)


def test_errors_become_refusals(live_database, live_data):
    live_data.things.insert_one({"_id": 1})
    cases = [
        (lambda db: db.things.insert_one({"_id": 1}), (409, "duplicate_key")),
        (lambda db: db.things.find_one({"$nope": 1}), (400, "refused_by_mongodb")),
        (lambda db: db["a$b"].find_one(), (400, "invalid")),
        (lambda db: db.things.find_one({"a\0": 1}), (400, "invalid")),
    ]
    assert [refusal(live_database, act, writes=True) for act, _ in cases] == [wanted for _, wanted in cases]
    slow = lambda db: db.things.find_one({"$where": "sleep(20000)"})  # noqa: E731
    assert refusal(live_database, slow, timeout=0.3) == (400, "too_slow")
    assert refusal(live_database, slow, member="elsewhere:1") == (400, "no_such_member")
    live_database.deleted_at = timezone.now()
    assert refusal(live_database, slow) == (409, "not_ready")


@pytest.mark.slow
def test_it_follows_the_primary_and_reads_from_each_member(team):
    layout = [{}, {}, {"arbiterOnly": True}, {"priority": 0, "votes": 0, "secondaryDelaySecs": 3600}]
    with PlainSet(shared_mongod("8.0.23"), layout, auth=True) as servers:
        database = database_on(servers, team)
        first, second, arbiter, delayed = servers.members
        assert count(database, member=second.address) == 0
        assert refusal(database, str, member=arbiter.address) == (400, "no_such_member")
        assert refusal(database, str, member=delayed.address) == (409, "member_behind")

        def write():
            with as_customer(database, writes=True, timeout=30) as db:
                db.things.insert_one({})
                return f"{db.client.address[0]}:{db.client.address[1]}"

        assert write() == first.address
        eventually(lambda: servers.client(second).admin.command("replSetStepUp"))
        eventually(lambda: servers.primary() is second)
        assert write() == second.address
        eventually(lambda: count(database, member=first.address) == 2)
        first.restart()
        eventually(lambda: count(database, member=first.address) == 2)
        first.kill()
        assert count(database) == 2
        assert refusal(database, str, member=first.address) == (409, "unreachable")
        second.kill()
        assert refusal(database, str) == (409, "no_primary")
