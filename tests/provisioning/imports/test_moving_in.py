"""A whole live migration as an application sees it: its user, the write gate, and the watch on the source."""

import uuid
from contextlib import ExitStack
from functools import partial

import pytest

from tests.fixtures.stack import BRISK
from tests.secrecy.known import sql_of
from tests.support.backups import back_up, made_by, succeeded
from tests.support.clusters import Cluster, small_plan
from tests.support.database_users import UNAUTHORIZED, data_at, refusal_of_write
from tests.support.databases import Hosted, timeline
from tests.support.migrating import logged_in, refusal_of
from tests.support.plain_set import PASSWORD, PlainSet
from tests.support.programs import shared_mongod
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("moving_in")]


@pytest.fixture(scope="module")
def stack():
    with Stack(env=BRISK | {"CHANGEOVER_COPY_ALLOWED_NETWORKS": "127.0.0.1/32"}) as running:
        yield running


@pytest.fixture
def source():
    with PlainSet(shared_mongod("7.0.34"), [{}], auth=True) as servers:
        servers.add_user("mover", "backup", "readAnyDatabase", "clusterMonitor")
        servers.add_user("app", {"role": "dbOwner", "db": "shop"})
        servers.client().shop.orders.insert_many([{}, {}])
        yield servers


def start(stack, plan, kind=Hosted, **body):
    body |= {"name": f"moved-{uuid.uuid4().hex[:8]}", "plan": plan}
    answer = stack.api.post("databases/migrate/", json=body)
    assert answer.status_code == 202, answer.text
    route = f"operations/{answer.json()['id']}/"

    def asks():
        operation = stack.api.get(route).json()
        assert operation["state"] in ("queued", "running"), operation["reason"]
        return operation["awaiting"] and operation

    operation = until(asks, timeout=400)
    return kind(stack, operation["database"], operation["deployment"]), route, operation


def cut_over(stack, route):
    operation = stack.wait(stack.api.post(f"{route}cut-over/", json={}))
    assert operation["state"] == "succeeded", operation["reason"]
    return operation


def write(server, password=PASSWORD):
    with logged_in(server.address, "app", password) as client:
        return refusal_of(lambda: client.shop.orders.insert_one({}))


def test_an_application_moves_into_a_replica_set(stack, source):
    hosted, route, operation = start(stack, "production", uri=source.uri("mover"), version="8.0.23")
    with hosted:
        checks = {check["name"]: check["detail"] for check in operation["checks"]}
        assert "app (in admin): read and write in shop. It loses the rest of dbOwner" in checks["users"]
        assert "monitor (in admin)" in checks["users_left_behind"]
        assert write(hosted.primary) == UNAUTHORIZED
        hosted.primary.kill()
        assert write(hosted.await_healthy()) == refusal_of_write(hosted.uri) == UNAUTHORIZED
        source.client().admin.command("updateUser", "app", pwd="changed")
        with data_at(hosted.uri) as data:
            assert data.orders.count_documents({}) == 2
            done = cut_over(stack, route)
            data.orders.insert_one({})
        print(timeline(done))
        assert write(hosted.primary, "changed") is None

        def backups():
            return [each for each in hosted.operations if each["kind"] == "backup"]

        until(lambda: [each for each in backups() if each["state"] == "succeeded"], timeout=200)
        watch = f"databases/{hosted.id}/source-watch/"
        assert until(lambda: (seen := stack.api.get(watch).json())["checked_at"] and seen)["written"] == []
        source.client().shop.orders.insert_one({})

        def alerts():
            found = stack.api.get("alerts/", params={"database": hosted.id}).json()["results"]
            return [alert["summary"] for alert in found if alert["kind"] == "source_written"]

        assert "shop.orders" in until(alerts, timeout=120)[0]
    with sql_of(stack) as sql:
        assert not sql.execute("SELECT 1 FROM provisioning_sourcewatch").fetchall()


def test_the_gate_opens_through_every_router(stack, source):
    cluster, route, _ = start(stack, small_plan(stack), Cluster, uri=source.uri("mover"), version="8.0.23")
    with cluster, ExitStack() as clients:
        routers = [logged_in(each.address, "app", PASSWORD) for each in cluster.part("routers")]
        writes = [clients.enter_context(each).shop.orders.insert_one for each in routers]
        assert [refusal_of(partial(each, {})) for each in writes] == [UNAUTHORIZED] * 2
        print(timeline(cut_over(stack, route)))
        assert [refusal_of(partial(each, {})) for each in writes] == [None] * 2
        stack.wait(stack.api.delete(f"databases/{cluster.id}/", params={"backup": "false"}))


def test_brought_users_outlast_a_restore_in_place_and_come_to_a_copy(stack, source):
    hosted, route, _ = start(stack, "single", uri=source.uri("mover"), version="7.0.34")
    with hosted:
        assert write(hosted.primary) == UNAUTHORIZED
        cut_over(stack, route)
        backup = back_up(hosted)
        succeeded(
            stack, stack.api.post(f"databases/{hosted.id}/restore-in-place/", json={"backup": backup["id"]})
        )
        assert write(hosted.primary) is None
        with made_by(hosted, "restore", backup=backup["id"], keep_users=True) as copy:
            assert write(copy.primary) is None
