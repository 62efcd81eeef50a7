"""What comes back from a backup, and from a time."""

import threading
from contextlib import contextmanager
from datetime import UTC

import pymongo
import pytest
from pymongo.errors import OperationFailure

from tests.support import specimens
from tests.support.backups import (
    ask_for,
    back_up,
    backups_of,
    data_of,
    has_paused_checkpoints,
    made_by,
    moment,
    stored_files,
    succeeded,
    window_of,
)
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = pytest.mark.real
slow = pytest.mark.slow


def restructure(data):
    """What the dump tools' replay gets wrong."""
    data.people.rename("renamed")
    data.renamed.drop_index("age_1")
    data.renamed.aggregate([{"$match": {"age": {"$lt": 10}}}, {"$out": "young"}])
    data.young.create_index("age", unique=True)
    with data.client.start_session() as session:
        session.with_transaction(lambda s: data.young.update_many({}, {"$set": {"paid": True}}, session=s))
    for name in ("grown", "eldest"):
        data.drop_collection(name)


def test_a_set_is_restored_to_a_moment_after_an_election_with_renames_and_indexes_exact(host):
    hosted = host("8.0.23")
    specimens.fill(hosted.uri)
    with Writer(hosted.uri) as writer:
        backup = back_up(hosted)
    assert (writer.errors, writer.lost) == ([], [])
    assert backup["member"] in [server.address for server in hosted.secondaries]
    assert not any(map(has_paused_checkpoints, hosted.servers))

    assert hosted.run("step-down")["state"] == "succeeded"
    with data_of(hosted) as data:
        restructure(data)
        wanted, at = specimens.describe(hosted.uri), moment()
        data.renamed.delete_many({})
    with made_by(hosted, "restore", at=at) as restored, data_of(restored) as data:
        assert specimens.describe(restored.uri) == wanted
        assert data.renamed.index_information()["email_1"]["unique"]
        assert "people" not in data.list_collection_names()
        assert data.young.estimated_document_count() == 10
        data.with_options(write_concern=pymongo.WriteConcern(w=3)).young.insert_one({"age": 99})
        assert [server.logged(21164) for server in restored.servers] == [[]] * 3, "No member had to sync."

        old_login = restored.uri.replace(restored.uri.split("@")[0], hosted.uri.split("@")[0])
        with (
            pymongo.MongoClient(old_login) as client,
            pytest.raises(OperationFailure, match="Authentication"),
        ):
            client.get_default_database().young.find_one()
    window = window_of(hosted)
    assert (window["holes"], window["restorable"][0]["start"]) == ([], backup["consistent_at"])
    with data_of(hosted) as data:
        assert data.renamed.count_documents({}) == 0, "The source is not overwritten."


@slow
@pytest.mark.parametrize("version", ["6.0.16", "7.0.34", "8.0.23", "8.3.7"])
def test_every_series_restores_its_backup_and_its_oplog(host, version):
    hosted = host(version, members=[{}])
    specimens.fill(hosted.uri)
    before, backup = specimens.describe(hosted.uri), back_up(hosted)
    with data_of(hosted) as data:
        restructure(data)
        data.large.insert_one({"_id": 1, "bytes": bytes(2**24 - 26)})
        after, at = specimens.describe(hosted.uri), moment()
        data.young.drop()
    with made_by(hosted, "restore", backup=backup["id"], plan="single") as restored:
        assert specimens.describe(restored.uri) == before
    with made_by(hosted, "restore", at=at) as restored:
        assert specimens.describe(restored.uri) == after
        assert restored.versions == [version] * 3


@slow
def test_one_backup_serves_across_every_version_change(host):
    hosted, moments = host("6.0.16", members=[{}]), {}
    back_up(hosted)
    for version in ("7.0.34", "8.3.7"):
        assert hosted.change(version, accept_irreversible=True, backup=False)["state"] == "succeeded"
        if version == "8.3.7":
            assert hosted.run("finalize-version", backup=False)["state"] == "succeeded"
        with data_of(hosted) as data:
            data.log.insert_one({"_id": version})
        moments[version] = moment()
    assert len(backups_of(hosted)) == 1
    for version, fcv, written in (("7.0.34", "6.0", ["7.0.34"]), ("8.3.7", "8.3", ["7.0.34", "8.3.7"])):
        with (
            made_by(hosted, "restore", at=moments[version], plan="single") as restored,
            data_of(restored) as data,
        ):
            assert (restored.versions, restored.primary.fcv, data.log.distinct("_id")) == (
                [version],
                fcv,
                written,
            )


@slow
def test_a_replay_can_be_many_times_the_size_of_the_oplog(host):
    hosted = host("8.0.23", members=[{}], options={"replication.oplogSizeMB": 40})
    back_up(hosted)
    with data_of(hosted) as data:
        for _ in range(8):
            data.large.insert_many({"bytes": bytes(2**20)} for _ in range(15))
            written = moment()
            until(
                lambda written=written: (
                    (window_of(hosted)["restorable"] or [{"end": ""}])[0]["end"] > written[:-6]
                )
            )
    with made_by(hosted, "restore", at=written, plan="single") as restored, data_of(restored) as data:
        assert data.large.count_documents({}) == 120


@slow
@pytest.mark.parametrize("version", ["6.0.16", "7.0.34", "8.0.23", "8.3.7"])
def test_an_index_that_was_half_built_at_that_moment_is_left_out(host, version):
    hosted = host(version, members=[{}])
    with data_of(hosted) as data:
        data.things.insert_many({"n": n} for n in range(20_000))
        back_up(hosted)
        data.things.create_index("n")
    with hosted.primary.client() as client:
        began = client.local["oplog.rs"].find_one({"o.startIndexBuild": "things"})["wall"].replace(tzinfo=UTC)
    with made_by(hosted, "restore", at=began.isoformat()) as restored, data_of(restored) as data:
        assert list(data.things.index_information()) == ["_id_"]
        data.things.create_index("n")
        assert data.things.count_documents({"n": {"$gte": 0}}) == 20_000


@contextmanager
def churning(hosted):
    """Moves money in transactions, renames and runs $out, all the time."""
    over = threading.Event()

    def move(session):
        accounts = session.client.get_default_database().accounts
        accounts.update_one({"_id": 0}, {"$inc": {"n": -1}}, session=session)
        accounts.update_one({"_id": 1}, {"$inc": {"n": 1}}, session=session)

    def churn(data):
        names = ["left", "right"]
        with data.client.start_session() as session:
            while not over.is_set():
                session.with_transaction(move)
                data[names[0]].rename(names[1])
                data.accounts.aggregate([{"$out": "report"}])
                names.reverse()

    with data_of(hosted) as data:
        data.accounts.insert_many([{"_id": 0, "n": 0}, {"_id": 1, "n": 0}])
        data.left.create_index("key", unique=True)
        thread = threading.Thread(target=churn, args=[data])
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()


@slow
def test_a_backup_amid_renames_out_and_transactions_is_of_one_moment_and_from_the_hidden_member(host):
    hosted = host("8.0.23", members=[{}, {}, {"hidden": True}])
    with churning(hosted):
        backups = [back_up(hosted) for _ in range(2)]
    for backup in backups:
        assert backup["member"] == hosted.servers[2].address
        with (
            made_by(hosted, "restore", backup=backup["id"], plan="single") as restored,
            data_of(restored) as data,
        ):
            [name] = {"left", "right"} & {*data.list_collection_names()}
            assert data[name].index_information()["key_1"]["unique"]
            assert sum(account["n"] for account in data.accounts.find()) == 0


@slow
def test_a_damaged_backup_fails_its_drill_and_its_restore(host, stack):
    hosted = host(plan="single")
    backup = back_up(hosted)
    part = max(
        stored_files(stack, f"{hosted.id}/repositories/*/data/*/*"), key=lambda path: path.stat().st_size
    )
    damaged = bytearray(part.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    part.write_bytes(damaged)
    drill = stack.wait(hosted.api.post(f"backups/{backup['id']}/drill/"))
    restore = stack.wait(ask_for(hosted, "restore", backup=backup["id"]))
    stack.wait(hosted.api.delete(f"databases/{restore['database']}/"))
    for operation in (drill, restore):
        assert operation["state"] == "failed"
        assert "is damaged" in operation["reason"]
    assert [backups_of(hosted)[-1][field] for field in ("proven_at", "is_damaged")] == [None, True]
    # The next one shares no data with it.
    succeeded(stack, hosted.api.post(f"backups/{back_up(hosted)['id']}/drill/"))
