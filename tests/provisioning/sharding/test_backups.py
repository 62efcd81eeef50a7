"""A cluster's backups and its restores to a time, judged by what the restored servers hold."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from bson import Binary, Timestamp

from tests.support.backups import (
    ask_for,
    back_up,
    backups_of,
    data_of,
    made_by,
    moment,
    stored_files,
    succeeded,
    window_of,
    work_left,
)
from tests.support.clusters import ACCOUNTS, Cluster, open_accounts, small_plan, total, transferring
from tests.support.databases import LISTENING, Hosted
from tests.support.programs import shared_tools
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]
FAIL_POINTS = {"setParameter.enableTestCommands": True}
HOST_UNREACHABLE = 6


def ids_on(cluster, shard, collection):
    with data_of(cluster) as data, cluster.primary_of(shard).client() as client:
        return [document["_id"] for document in client[data.name][collection].find()]


@contextmanager
def half_committed(cluster, data):
    """Holds a transfer of 1,000 committed on shard0, its coordinator, and only prepared on shard1."""
    payer, payee = (ids_on(cluster, shard, "accounts")[0] for shard in ("shard0", "shard1"))
    held = cluster.primary_of("shard1")
    refusal = {"failCommands": ["commitTransaction"], "errorCode": HOST_UNREACHABLE}
    held.ask(
        {
            "configureFailPoint": "failCommand",
            "mode": "alwaysOn",
            "data": refusal | {"failInternalCommands": True},
        }
    )

    def transfer():
        with data.client.start_session() as session, session.start_transaction():
            for number, amount in ((payer, -1000), (payee, 1000)):
                change = {"$inc": {"balance": amount}, "$set": {"held": True}}
                data.accounts.update_one({"_id": number}, change, session=session)

    def marked(shard):
        with cluster.primary_of(shard).client() as client:
            return client[data.name].accounts.count_documents({"held": True})

    with ThreadPoolExecutor() as pool:
        work = pool.submit(transfer)
        try:
            until(lambda: marked("shard0"))
            yield
            assert not marked("shard1")
        finally:
            held.ask({"configureFailPoint": "failCommand", "mode": "off"})
        work.result()


def add_what_a_dump_cannot_hold(cluster, data):
    cluster.shard("twins", "owner")
    for owner in range(20):
        data.twins.update_one({"owner": owner}, {"$setOnInsert": {"_id": owner}}, upsert=True)
    for shard, other in (("shard0", "shard1"), ("shard1", "shard0")):
        data.twins.insert_one({"_id": "twin", "owner": ids_on(cluster, shard, "twins")[0], "beside": other})
    data.stamps.update_one({"_id": 1}, {"$set": {"at": Timestamp(0, 0)}}, upsert=True)
    field = {"path": "ssn", "bsonType": "string", "keyId": Binary(bytes(16), 4)}
    data.command("create", "patients", encryptedFields={"fields": [field]})
    data.patients.insert_one({"_id": 1})


def mentions_of(source, made):
    """The lines in which a restored server names one of the source's."""
    logs = [(server.folder / "log" / "mongod.log").read_text() for server in made.servers]
    return [line for log in logs for line in log.splitlines() if any(a in line for a in source.parts)]


@pytest.mark.parametrize("version", ["7.0.34", "8.0.23", "8.3.7"])
def test_a_cluster_is_restored_to_one_time_with_each_transaction_whole(stack, version):
    with (
        Cluster.create(stack, version, small_plan(stack), options=FAIL_POINTS) as cluster,
        data_of(cluster) as data,
    ):
        open_accounts(cluster, data)
        add_what_a_dump_cannot_hold(cluster, data)
        with transferring(data) as done:
            backup = back_up(cluster)
            time.sleep(0.5)
            least, busy, most = len(done), moment(), len(done) + 1
            time.sleep(0.5)
        with half_committed(cluster, data):
            data.notes.insert_one({"_id": "before"})
            between = moment()
            data.notes.insert_one({"_id": "after"})
        assert (cluster.balancer_is_on, cluster.leftovers) == (True, [])
        assert [each["id"] for each in backups_of(cluster)] == [backup["id"]]
        assert backup["shard_keys"]["accounts"] == [["_id", "hashed"]]

        with made_by(cluster, "restore", at=between) as made, data_of(made) as restored:
            assert (total(restored), restored.accounts.count_documents({"held": True})) == (ACCOUNTS * 100, 2)
            assert [note["_id"] for note in restored.notes.find()] == ["before"]
            assert restored.twins.count_documents({"_id": "twin"}) == 2
            assert restored.stamps.find_one()["at"] == Timestamp(0, 0)
            assert "encryptedFields" in restored.patients.options()
            assert restored.patients.count_documents({}) == 1
            copy = Cluster.of(made)
            for shard in ("shard0", "shard1"):
                assert ids_on(copy, shard, "accounts") == ids_on(cluster, shard, "accounts")
            assert restored.accounts.update_many({}, {"$inc": {"balance": 1}}).modified_count == ACCOUNTS
            assert (mentions_of(cluster, copy), copy.balancer_is_on) == ([], True)
            assert all(server.logged(LISTENING) for server in copy.servers)
        with made_by(cluster, "restore", at=busy) as made, data_of(made) as restored:
            assert total(restored) == ACCOUNTS * 100
            assert least <= restored.transfers.count_documents({}) <= most
            assert restored.receipts.count_documents({}) == restored.transfers.count_documents({})
        assert total(data) == ACCOUNTS * 100


@pytest.fixture(scope="module")
def cluster(stack):
    with Cluster.create(stack, "8.0.23", small_plan(stack), options=FAIL_POINTS) as created:
        with data_of(created) as data:
            open_accounts(created, data)
        yield created


@pytest.mark.xdist_group("backed-up-cluster")
def test_a_backup_with_a_half_committed_transaction_restores_without_the_capture(cluster, stack, tmp_path):
    policy = f"databases/{cluster.id}/backup-policy/"
    assert cluster.api.patch(policy, json={"point_in_time": False}).json()["point_in_time"] is False
    with data_of(cluster) as data:
        data.sessions.create_index("at", expireAfterSeconds=3600)
        with cluster.part("routers")[0].client() as router:
            router.second.things.insert_one({"_id": 1})
        for shard in ("shard0", "shard1"):
            cluster.primary_of(shard).ask({"setParameter": 1, "ttlMonitorEnabled": False})
        data.sessions.insert_one({"at": datetime.now(UTC) - timedelta(days=1)})
        with half_committed(cluster, data):
            backup = back_up(cluster)
        namespace = data.name
    assert (stored_files(stack, f"{cluster.id}/oplog/*/*"), window_of(cluster)["restorable"]) == ([], [])

    with made_by(cluster, "restore", backup=backup["id"]) as made, data_of(made) as data:
        assert (total(data), data.accounts.count_documents({"held": True})) == (ACCOUNTS * 100, 2)
        [ttl] = made.api.get(f"databases/{made.id}/expiry/").json()["ttls"]
        assert ttl["expired_documents"] == 1
    drill = succeeded(stack, cluster.api.post(f"backups/{backup['id']}/drill/"))
    assert "shard1: Checked" in drill["steps"][-1]["detail"]

    succeeded(stack, cluster.api.post(f"backups/{backup['id']}/prepare-download/"))
    (archive := tmp_path / "archive.gz").write_bytes(
        cluster.api.get(f"backups/{backup['id']}/download/").content
    )
    with Hosted.create(stack, "8.0.23", "single") as target, target.primary.client() as client:
        (login := tmp_path / "login").write_text(f"password: {(target.primary.folder / 'key').read_text()}")
        command = [shared_tools() / "mongorestore", "--gzip", f"--archive={archive}", f"--config={login}"]
        command += [f"--host={target.primary.address}", "-u=__system", "--authenticationDatabase=local"]
        subprocess.run(command, check=True, timeout=120)
        data = client[namespace]
        assert (total(data), data.accounts.count_documents({"held": True})) == (ACCOUNTS * 100, 2)
        assert client.second.things.count_documents({}) == 1
        assert not [name for name in client.list_database_names() if "canary" in name]
        assert "shards" not in client.config.list_collection_names()

    assert cluster.api.delete(f"backups/{backup['id']}/").is_success
    assert backups_of(cluster) == []
    assert cluster.api.patch(policy, json={"point_in_time": True}).json()["point_in_time"] is True
    until(lambda: not work_left(stack))


def move(router, collection, bounds, shard):
    router.admin.command("moveRange", collection.full_name, toShard=shard, **bounds)


@pytest.mark.xdist_group("backed-up-cluster")
@pytest.mark.parametrize("held_at", ["moveChunkHangAtStep5", "hangBeforeMakingCommitDecisionDurable"])
def test_a_range_that_was_being_moved_is_restored_once(cluster, held_at):
    name = f"moving_{held_at}"
    with data_of(cluster) as data, cluster.part("routers")[0].client(120) as router:
        data[name].insert_many([{"_id": n} for n in range(100)])
        cluster.shard(name, strategy="range")
        donor = max(spread := cluster.documents_by_shard(name), key=spread.get)
        [recipient] = set(spread) - {donor}
        # Its documents stay behind on the donor as orphans.
        move(router, data[name], {"min": {"_id": 0}, "max": {"_id": 20}}, recipient)
        back_up(cluster)
        cluster.primary_of(donor).ask({"configureFailPoint": held_at, "mode": "alwaysOn"})
        with ThreadPoolExecutor() as pool:
            work = pool.submit(move, router, data[name], {"min": {"_id": 50}, "max": {"_id": 80}}, recipient)
            try:
                reached = {"waitForFailPoint": held_at, "timesEntered": 1}
                cluster.primary_of(donor).ask(reached, 60)
                during = moment()
            finally:
                cluster.primary_of(donor).ask({"configureFailPoint": held_at, "mode": "off"})
            work.result()
    assert len(ids_on(cluster, donor, name)) + len(ids_on(cluster, recipient, name)) == 150
    plan = "single" if held_at.startswith("move") else small_plan(cluster.stack)
    with made_by(cluster, "restore", at=during, plan=plan) as made, data_of(made) as data:
        assert sorted(document["_id"] for document in data[name].find()) == list(range(100))
        data[name].update_many({}, {"$set": {"seen": True}})
        assert data[name].count_documents({"seen": True}) == 100


@pytest.mark.xdist_group("backed-up-cluster")
def test_a_rename_that_was_under_way_is_finished(cluster):
    cluster.shard("drafts")
    held = cluster.primary_of("shard1")
    refusal = {"failCommands": ["_shardsvrRenameCollectionParticipant"], "errorCode": HOST_UNREACHABLE}
    with data_of(cluster) as data, ThreadPoolExecutor() as pool:
        data.drafts.insert_many([{"_id": n} for n in range(50)])
        back_up(cluster)
        failing = {"mode": "alwaysOn", "data": refusal | {"failInternalCommands": True}}
        before = held.ask({"configureFailPoint": "failCommand"} | failing)["count"]
        work = pool.submit(data.drafts.rename, "posts")
        try:
            held.ask({"waitForFailPoint": "failCommand", "timesEntered": before + 1}, 60)
            during = moment()
        finally:
            held.ask({"configureFailPoint": "failCommand", "mode": "off"})
        work.result()
    with made_by(cluster, "restore", at=during) as made, data_of(made) as data:
        assert ("drafts" in data.list_collection_names(), data.posts.count_documents({})) == (False, 50)


@pytest.mark.xdist_group("backed-up-cluster")
def test_a_clone_on_another_version_keeps_the_keys_and_names_a_duplicate_id(cluster, stack):
    plan = small_plan(stack)
    with made_by(cluster, "clone", plan=plan, version="8.3.7") as made, data_of(made) as data:
        assert (total(data), set(Cluster.of(made).versions)) == (ACCOUNTS * 100, {"8.3.7"})
        assert Cluster.of(made).spread_of("accounts")["key"] == [["_id", "hashed"]]
    cluster.shard("twins", "owner")
    with data_of(cluster) as data:
        data.twins.insert_many([{"_id": owner, "owner": owner} for owner in range(20)])
        data.twins.insert_many(
            [{"_id": -1, "owner": ids_on(cluster, s, "twins")[0]} for s in ("shard0", "shard1")]
        )
        failed = stack.wait(ask_for(cluster, "clone", plan="single"), timeout=600)
        assert re.match(r"Two shards hold the same _id among the documents of \S*twins,", failed["reason"])
        Hosted(stack, failed["database"], failed["deployment"]).delete()
        data.twins.drop()


def test_times_across_a_version_change_and_a_new_shard_are_restored(stack):
    with Cluster.create(stack, "7.0.34", small_plan(stack)) as cluster, data_of(cluster) as data:
        open_accounts(cluster, data)
        back_up(cluster)
        cluster.do("change-version", version="8.0.23")
        cluster.do("finalize-version", backup=False)
        assert len(backups_of(cluster)) == 1
        with transferring(data):
            upgraded = moment()
        cluster.do("shards")
        joined = moment()
        until(lambda: len(backups_of(cluster)) == 2, timeout=300, interval=1)
        cluster.shard("later")
        data.later.insert_many([{"_id": n} for n in range(90)])
        grown = moment()
        until(lambda: len(window_of(cluster)["restorable"]) == 2, interval=1)
        assert len(window_of(cluster)["holes"]) == 1
        assert ask_for(cluster, "restore", at=joined).json()["code"] == "outside_window"
        assert "1 shard beyond the plan's" in ask_for(cluster, "restore", at=grown, dry_run=True).text

        with made_by(cluster, "restore", at=upgraded) as made, data_of(made) as restored:
            copy = Cluster.of(made)
            assert (total(restored), set(copy.versions), copy.fcvs) == (ACCOUNTS * 100, {"8.0.23"}, {"8.0"})
            assert len(copy.distribution["shards"]) == 2
        with made_by(cluster, "restore", at=grown) as made, data_of(made) as restored:
            assert restored.later.count_documents({}) == 90
            assert all(ids_on(Cluster.of(made), f"shard{n}", "later") for n in range(3))
