"""No customer takes a member down by using it, and one that the kernel kills comes back."""

import os
import time
from contextlib import suppress

import pymongo
import pytest
from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from controlplane.home import Home
from provisioning.domain import limits
from provisioning.drivers.isolation import Isolation
from tests.fixtures.stack import BRISK
from tests.support import heavy_use
from tests.support.databases import Hosted
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("heavy_use")]

SERIES = ["7.0.34", "8.0.23", "8.3.7"]
SMALL = {"price": "1", "storage_gb": 4, "memory_mb": 512}


@pytest.fixture(scope="module")
def own_stack():
    with Stack(env=BRISK) as stack:
        for slug, topology in (("small", "replica_set"), ("small-single", "standalone")):
            plan = SMALL | {"slug": slug, "name": slug, "topology": topology, "members": [{}]}
            response = stack.api.post("plans/", json=plan)
            assert response.status_code == 201, response.text
        yield stack


def shown(hosted):
    return hosted.api.get(f"databases/{hosted.id}/").json()


def told(hosted, kind):
    events = hosted.api.get("events/", params={"database": hosted.id, "kind": kind}).json()["results"]
    return [event["message"] for event in events]


def overview(hosted):
    return hosted.stack.browser().get(f"/databases/{hosted.id}/").text


def watched(hosted):
    until(lambda: all(member["file_limit"] for member in hosted.deployment["members"]), interval=0.5)
    return [server.process for server in hosted.servers]


def change_plan(hosted, plan):
    return hosted.stack.wait(hosted.api.post(f"databases/{hosted.id}/change-plan/", json={"plan": plan}))


@pytest.mark.parametrize("version", SERIES)
def test_queries_that_outgrow_the_memory_are_ended_and_the_member_is_not(own_stack, version):
    with Hosted.create(own_stack, version, "single") as hosted:
        processes = watched(hosted)
        with Writer(hosted.uri) as writer:
            endings = heavy_use.elsewhere(heavy_use.hoard_memory, hosted.uri, 60)
        assert "Interrupted" in endings
        assert set(endings) <= {"ok", "Interrupted"}
        assert ([server.process for server in hosted.servers], writer.lost) == (processes, [])
        assert "running out of memory" in until(lambda: told(hosted, "limit.stopped"))[0]
        assert "running out of memory" in overview(hosted)


def test_sorts_go_to_disk_and_all_finish(own_stack):
    with Hosted.create(own_stack, "8.0.23", "production", members=[{}]) as hosted:
        processes = watched(hosted)
        heavy_use.fill_rows(hosted.uri, 200)
        assert heavy_use.sort_rows(hosted.uri, 12) == {"ok": 12}
        assert [server.process for server in hosted.servers] == processes


def test_at_its_limit_of_files_only_new_ones_are_refused_until_the_plan_grows(own_stack):
    with Hosted.create(own_stack, "8.0.23", "small") as hosted, pymongo.MongoClient(hosted.uri) as client:
        processes, data = watched(hosted), client.get_default_database()
        endings = heavy_use.make_collections(hosted.uri, 1500)
        assert (set(endings), 1000 < endings["ok"] < 1150) == ({"ok", "Unauthorized"}, True)
        until(lambda: shown(hosted)["restriction"] == "files")
        assert "Change to a larger plan" in told(hosted, "limit.reached")[0]
        assert "New collections and indexes are refused" in overview(hosted)

        data.tenant_0.insert_one({"_id": 1})
        data.tenant_0.update_one({"_id": 2}, {"$set": {"a": 2}}, upsert=True)
        assert data.tenant_0.delete_many({}).deleted_count == 3
        for refused in (lambda: data.new.insert_one({}), lambda: data.tenant_0.create_index("c")):
            with pytest.raises(OperationFailure, match="not authorized"):
                refused()

        own_stack.api.patch("plans/small/", json={"memory_mb": 1024}).raise_for_status()
        assert change_plan(hosted, "small")["state"] == "succeeded"
        until(lambda: told(hosted, "limit.lifted"))
        data.new.insert_one({})
        data.command("profile", 0)
        assert [server.process for server in hosted.servers] == processes


def test_a_member_that_the_kernel_kills_comes_back_with_more_room_and_each_kill_is_an_event(own_stack):
    with Hosted.create(own_stack, "7.0.34", "small-single") as hosted:
        [server], _ = hosted.servers, watched(hosted)
        capsule = Isolation(Home(server.home), server.folder.name)
        assert capsule.memory_limit_mb == 1024, "Run the slow tier as root."
        # The watchdog first lends it up to four times its plan.
        for number, limit_mb in enumerate((2048, 4096), 1):
            # One expression, which nothing can interrupt. Each array is some 90 MB.
            arrays = {f"a{n}": {"$range": [n, 5_500_000]} for n in range(limit_mb // 40)}
            with (
                pymongo.MongoClient(hosted.uri, retryReads=False) as client,
                pytest.raises(ConnectionFailure),
            ):
                client.get_default_database().aggregate([{"$documents": [{}]}, {"$set": arrays}])
            until(lambda number=number: len(told(hosted, "member.killed")) == number)
            hosted.await_healthy()
            assert f"at its memory limit of {limit_mb:,} MB" in told(hosted, "member.killed")[0]
            assert capsule.memory_limit_mb == 2 * limit_mb
        assert "ran out of memory" in overview(hosted)
        until(lambda: capsule.memory_limit_mb == 1024, timeout=120, interval=1)


@pytest.fixture(scope="module", params=SERIES)
def neighbour(own_stack, request):
    return Hosted.create(own_stack, request.param, "sandbox")


@pytest.fixture
def offender(own_stack, neighbour):
    """Its neighbour writes throughout, and must see no error."""
    processes = watched(neighbour)
    with Hosted.create(own_stack, shown(neighbour)["version"], "sandbox") as sandbox:
        with Writer(neighbour.uri) as writer:
            yield sandbox
        assert (writer.errors, writer.lost) == ([], [])
    assert [server.process for server in neighbour.servers] == processes
    assert (shown(neighbour)["restriction"], shown(neighbour)["why_stopped"]) == ("", "")


def test_a_sandbox_is_stopped_at_its_collections(offender):
    endings = heavy_use.make_collections(offender.uri, 1000)
    assert (set(endings), 95 < endings["ok"] < 200) == ({"ok", "Unauthorized"}, True)
    assert "100 collections" in until(lambda: told(offender, "limit.reached"))[0]
    heavy_use.drop_everything(offender.uri)
    until(lambda: told(offender, "limit.lifted"))
    assert heavy_use.make_collections(offender.uri, 1) == {"ok": 1}


@pytest.mark.parametrize("load", [heavy_use.insert_flat_out, heavy_use.merge_flat_out])
def test_a_sandbox_is_stopped_at_its_quota(offender, load):
    def is_over():
        """A very fast writer is first paused below its quota."""
        endings = heavy_use.elsewhere(load, offender.uri, 120)
        assert set(endings) <= {"Unauthorized", "Interrupted", "error 11601"}
        return shown(offender)["over_quota_since"]

    until(is_over, timeout=180, interval=2)
    assert 2**29 < shown(offender)["stored_bytes"] < 2**30


@pytest.mark.parametrize("neighbour", ["8.0.23"], indirect=True)
def test_the_room_that_a_sandboxs_deletes_leave_is_taken_back(offender):
    def write(collection):
        with suppress(PyMongoError):
            collection.insert_many({"bytes": os.urandom(2**20)} for _ in range(300))
        offender.primary.ask("fsync", 60)
        time.sleep(limits.SANDBOX_CHURN_SECONDS)
        collection.delete_many({"_id": {"$ne": collection.find_one(sort={"_id": -1})["_id"]}})

    with pymongo.MongoClient(offender.uri) as client:
        data = client.get_default_database()
        for day in range(3):
            write(data[f"day_{day}"])
        assert "deleted documents" in until(lambda: told(offender, "limit.reached"))[0]
        until(lambda: told(offender, "limit.lifted"), timeout=120)
        assert data.command("dbStats")["storageSize"] < 1.5 * 2**29
        data.day_3.insert_one({})


def test_a_sandbox_that_fills_and_drops_flat_out_is_paused_and_then_writes_again(offender):
    assert "ok" not in heavy_use.elsewhere(heavy_use.insert_and_drop, offender.uri, 120)
    assert "came faster than" in until(lambda: told(offender, "limit.stopped"))[0]
    heavy_use.drop_everything(offender.uri)
    until(lambda: heavy_use.make_collections(offender.uri, 1) == {"ok": 1}, interval=1)


def test_a_sandboxs_surplus_connections_are_closed(offender):
    def connections():
        stages = [{"$currentOp": {"allUsers": True, "idleConnections": True}}]
        stages.append({"$match": {"appName": "greedy", "active": False}})
        with offender.primary.client() as root:
            return len(list(root.admin.aggregate(stages)))

    with pymongo.MongoClient(offender.uri, appname="greedy", minPoolSize=300, maxPoolSize=300) as client:
        client.get_default_database().rows.find_one()
        assert "maxPoolSize" in until(lambda: told(offender, "limit.stopped"))[0]
        # The driver's connection that times pings never logs in.
        until(lambda: connections() == 100 + 1, interval=1)


ENDLESS = [
    {"$documents": [{}]},
    *(
        stage
        for field in "abc"
        for stage in ({"$set": {field: {"$range": [0, 10_000]}}}, {"$unwind": f"${field}"})
    ),
]


def test_a_sandboxs_sort_cannot_fill_the_disk(offender):
    padded = [
        *ENDLESS,
        {"$set": {"text": {"$concat": [{"$toString": {"$rand": {}}}, os.urandom(50_000).hex()]}}},
    ]
    with pymongo.MongoClient(offender.uri) as client, pytest.raises(OperationFailure, match="interrupted"):
        client.get_default_database().aggregate([*padded, {"$sort": {"text": 1}}])
    assert "temporary files" in until(lambda: told(offender, "limit.stopped"))[0]


@pytest.mark.parametrize("neighbour", ["8.0.23"], indirect=True)
def test_a_sandboxs_operation_is_ended_after_a_minute(offender):
    began = time.monotonic()
    with pymongo.MongoClient(offender.uri) as client, pytest.raises(OperationFailure, match="interrupted"):
        client.get_default_database().aggregate([*ENDLESS, {"$count": "n"}])
    assert time.monotonic() - began > 60
    assert "after a sandbox's time limit of 60 s" in until(lambda: told(offender, "limit.stopped"))[0]
