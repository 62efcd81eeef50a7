"""Chosen collections, restored into the live database."""

import signal
from datetime import UTC, datetime, timedelta

import gridfs
import pytest
from bson import Binary, Timestamp

from tests.provisioning.restores.test_expiry import await_a_pass, expiry_of, monitors, resume
from tests.support import specimens
from tests.support.backups import HOUR, back_up, data_of, job_of, made_by, moment, succeeded, work_left
from tests.support.clusters import Cluster, small_plan
from tests.support.rolls import Following
from tests.support.waiting import until

pytestmark = pytest.mark.real
slow = pytest.mark.slow
BRISK_MONITOR = {"setParameter.ttlMonitorSleepSecs": 1}


def ask(hosted, *collections, **body):
    route = f"databases/{hosted.id}/restore-collections/"
    return hosted.api.post(route, json={"collections": collections} | body)


def restore(hosted, *collections, **body):
    return succeeded(hosted.stack, ask(hosted, *collections, **body))


def refused(hosted, *collections, **body):
    operation = hosted.stack.wait(ask(hosted, *collections, **body), timeout=300)
    assert (operation["state"], operation["was_refused"]) == ("failed", True), operation["reason"]
    return operation["reason"]


def names_in(data):
    return sorted(set(data.list_collection_names()) - {"system.views", "system.profile"})


def every_kind_comes_back_beside_itself(hosted):
    specimens.fill(hosted.uri)
    before, backup = specimens.describe(hosted.uri), back_up(hosted)["id"]
    names = sorted(set(before) - {"system.js", "fs.files", "fs.chunks"})
    operation = restore(hosted, *names, "fs", backup=backup, suffix="_old")
    # Nothing in them is due for decades, and they wait all the same.
    paused = {each["from"] for each in operation["result"]["collections"] if each["is_expiry_paused"]}
    assert "readings" in paused
    assert {name for name, _, _ in expiry_of(hosted)} == {f"{name}_old" for name in paused}
    resume(hosted)

    new_names = {name: f"{name}_old" for name in names} | {
        f"fs.{h}": f"fs_old.{h}" for h in ("files", "chunks")
    }
    after = specimens.describe(hosted.uri)
    assert [after[view]["options"]["viewOn"] for view in ("grown_old", "eldest_old")] == [
        "people_old",
        "grown_old",
    ]
    after["grown_old"]["options"]["viewOn"], after["eldest_old"]["options"]["viewOn"] = "people", "grown"
    assert after == before | {new: before[name] for name, new in new_names.items()}
    assert {each["from"]: each["name"] for each in operation["result"]["collections"]} == new_names
    with data_of(hosted) as data:
        assert len(gridfs.GridFSBucket(data, "fs_old").open_download_stream_by_name("photo").read()) == 12800
        assert not [name for name in data.list_collection_names() if "restoring" in name]
    return backup


def test_a_dropped_collection_comes_back_as_it_was_at_a_time_and_nothing_else_changes(host):
    hosted = host("8.0.23", members=[{}])
    with data_of(hosted) as data:
        data.orders.create_index("number", unique=True)
        data.orders.insert_one({"_id": 1, "number": 1})
        data.users.insert_one({"_id": "ann"})
        back_up(hosted)
        data.orders.insert_one({"_id": 2, "number": 2})
        data.orders.update_one({"_id": 2}, {"$set": {"seen": Timestamp(0, 0)}})
        data["younger.one"].insert_one({"_id": 1})
        at, then = moment(), specimens.describe(hosted.uri)
        data.orders.drop()
        data["younger.one"].drop()
        data.users.insert_one({"_id": "bob"})
    now = specimens.describe(hosted.uri)

    refusal = ask(hosted, "orders", "users", at=at)
    assert (refusal.status_code, refusal.json()["code"]) == (409, "name_taken")
    operation = restore(hosted, "orders, younger.one", at=at)
    assert specimens.describe(hosted.uri) == then | now
    assert operation["reason"] == "Restored orders (2 documents) and younger.one (1 document)."


@slow
@pytest.mark.parametrize("version", ["6.0.16", "8.3.7"])
def test_every_kind_of_collection_arrives_exactly_on_every_member(host, version):
    hosted = host(version, members=[{}, {}])
    every_kind_comes_back_beside_itself(hosted)
    with hosted.secondaries[0].client() as secondary, data_of(hosted) as data:
        assert secondary[data.name].readings_old.count_documents({}) == 120
    assert "no collection “nowhere”" in refused(hosted, "nowhere", at=moment())


@slow
def test_only_the_restored_ttls_are_paused_through_a_restart_and_a_backup_until_resumed(host):
    hosted = host("7.0.34", plan="single", options=BRISK_MONITOR)
    hosted.primary.ask({"setParameter": 1, "ttlMonitorEnabled": False})
    old, fresh = {"at": datetime.now(UTC) - timedelta(days=2)}, {"at": datetime.now(UTC)}
    with hosted.primary.client() as client, data_of(hosted) as data:
        data.create_collection("readings", timeseries={"timeField": "at"}, expireAfterSeconds=HOUR)
        data.forever.create_index("at", expireAfterSeconds=2**31 - 1)
        for collection in (data.sessions, client.billing["log.2026"]):
            collection.create_index("at", expireAfterSeconds=HOUR)
        for collection in (data.sessions, data.readings, data.forever, client.billing["log.2026"]):
            collection.insert_many([dict(old), dict(fresh)])
        own = data.name
    backup = back_up(hosted)["id"]
    operation = restore(hosted, "sessions", "readings", "billing.log.2026", backup=backup, suffix="2")
    assert "delete nothing until you resume" in operation["reason"]

    def counts(suffix):
        places = [(own, "sessions"), (own, "readings"), ("billing", "log.2026")]
        with hosted.primary.client() as client:
            return [client[db][name + suffix].count_documents({}) for db, name in places]

    hosted.primary.kill()
    await_a_pass(hosted.await_healthy())
    pending = [(name, HOUR, 1) for name in ("readings2", "sessions2", "billing.log.20262")]
    assert (monitors(hosted), counts(""), counts("2"), expiry_of(hosted)) == (
        {True},
        [1] * 3,
        [2] * 3,
        pending,
    )
    with made_by(hosted, "clone", plan="single") as clone:
        assert set(pending) <= set(expiry_of(clone))
    resume(hosted)
    until(lambda: counts("2") == [1] * 3)
    with data_of(hosted) as data:
        assert data.forever.index_information()["at_1"]["expireAfterSeconds"] == 2**31 - 1


@slow
def test_a_kill_an_election_a_cancel_and_a_taken_name_leave_nothing_temporary_and_drop_nothing_else(host):
    hosted = host("8.0.23")
    with data_of(hosted) as data:
        data.orders.insert_many({"_id": n, "text": "x" * 200} for n in range(150_000))
        data.small.insert_one({})
        backup = back_up(hosted)["id"]
        data.orders.drop()
        data.small.drop()

        def caught_copying():
            operation = Following(hosted, ask(hosted, "small", "orders", backup=backup))
            job = job_of(hosted.stack, operation.id)
            until(lambda: job.progress.get("doing", "").startswith("copying"), timeout=300, interval=0.005)
            job.process.send(signal.SIGSTOP)
            assert {name[:20] for name in names_in(data)} == {"changeover_restoring"}
            return operation, job.process

        operation, process = caught_copying()
        operation.ask("cancel")
        assert (operation.end()["state"], names_in(data)) == ("cancelled", [])

        operation, process = caught_copying()
        data.orders.insert_one({"_id": "the application's"})
        process.send(signal.SIGCONT)
        assert "orders exists already" in operation.end()["reason"]
        assert (names_in(data), data.orders.distinct("_id")) == (["orders"], ["the application's"])
        data.orders.drop()

        operation, process = caught_copying()
        process.send(signal.SIGKILL)
        job = job_of(hosted.stack, operation.id)
        until(lambda: job.process not in (None, process), timeout=120)
        until(lambda: job.progress.get("doing", "").startswith("copying"), timeout=300, interval=0.005)
        hosted.primary.ask({"replSetStepDown": 20})
        assert operation.end()["state"] == "succeeded"
        assert (names_in(data), data.orders.count_documents({})) == (["orders", "small"], 150_000)
    assert not [path for path in work_left(hosted.stack) if operation.id in path.name]


@slow
def test_a_sandbox_gets_every_kind_within_its_limits(host):
    sandbox = host("8.0.23", plan="sandbox")
    backup = every_kind_comes_back_beside_itself(sandbox)
    with data_of(sandbox) as data:
        for number in range(99 - data.command("dbStats")["collections"]):
            data.create_collection(f"filler{number}")
        before = names_in(data)
        assert "exceed its 100 collections" in refused(sandbox, "people", "empty", backup=backup, suffix="3")
        assert names_in(data) == before


@slow
def test_a_cluster_gets_every_kind_and_shards_what_was_sharded(host, stack):
    cluster = Cluster.of(host("8.0.23", plan=small_plan(stack)))
    every_kind_comes_back_beside_itself(cluster)
    cluster.shard("orders")
    with data_of(cluster) as data:
        data.orders.insert_many({"_id": n} for n in range(200))
        spread, backup = cluster.documents_by_shard("orders"), back_up(cluster)["id"]
        data.orders.drop()
        [made] = restore(cluster, "orders", backup=backup)["result"]["collections"]
        assert (made["is_sharded"], sorted(data.orders.distinct("_id"))) == (True, list(range(200)))
    assert sorted(cluster.documents_by_shard("orders").values()) == sorted(spread.values())


@slow
def test_a_sandbox_is_not_filled_beyond_its_quota(host):
    sandbox = host("8.0.23", plan="sandbox")
    with data_of(sandbox) as data:
        for _ in range(27):
            data.large.insert_many({"text": "x" * 2**20} for _ in range(10))
        reason = refused(sandbox, "large", backup=back_up(sandbox)["id"], suffix="2")
        assert ("exceed its quota of 512.0 MB" in reason, names_in(data)) == (True, ["large"])


@slow
def test_on_6_0_an_empty_timestamp_arrives_and_queryable_encryption_is_refused(host):
    hosted = host("6.0.16", members=[{}])
    secret = {"path": "number", "bsonType": "string", "keyId": Binary(bytes(16), 4)}
    with data_of(hosted) as data:
        data.stamped.update_one({"_id": 1}, {"$set": {"seen": Timestamp(0, 0)}}, upsert=True)
        data.command("create", "cards", encryptedFields={"fields": [secret]})
        before, backup = names_in(data), back_up(hosted)["id"]
        assert "Queryable Encryption" in refused(hosted, "cards", backup=backup, suffix="2")
        assert names_in(data) == before
        operation = Following(hosted, ask(hosted, "stamped", backup=backup, suffix="2")).end()
        assert operation["state"] == "succeeded", operation["reason"]
        assert data.stamped2.find_one() == {"_id": 1, "seen": Timestamp(0, 0)}
