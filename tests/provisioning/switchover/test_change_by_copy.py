import os
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import takewhile

import pymongo
import pytest
from pymongo.errors import OperationFailure, PyMongoError

from tests.fixtures.stack import BRISK
from tests.support import journals
from tests.support.backups import back_up, data_of, made_by, moment, work_left
from tests.support.crashes import killed_at
from tests.support.databases import Hosted, timeline
from tests.support.rolls import leftovers, start_change
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]

CASE_BLIND = {"locale": "en", "strength": 2}


def by_copy(hosted, version, **body):
    return start_change(hosted, version, method="copy", **body)


def succeeded(change):
    operation = change.end()
    print(timeline(operation), operation["impact"] and operation["impact"] | {"latency": None})
    assert operation["state"] == "succeeded", operation["reason"]
    return operation


def assert_each_write_once(hosted, reports):
    stored = journals.stored(hosted)
    for name, report in reports.items():
        print(f"{name} paused for {report.longest_gap():.2f} s")
        assert report.errors == []
        assert stored[name] == list(range(1, len(stored[name]) + 1))
        assert len(stored[name]) >= max(report.acknowledged("write"))


def test_from_6_to_8_3_in_one_step_with_a_collation(host, tmp_path):
    hosted = host("6.0.16")
    uri, members = hosted.uri, hosted.config["members"]
    with data_of(hosted) as data:
        data.people.create_index("name", collation=CASE_BLIND, unique=True)
        data.people.create_index("seen", expireAfterSeconds=3600)
        data.people.insert_many({"name": f"Ann {number}"} for number in range(500))
        with data.people.watch() as stream:
            stream.try_next()
            token = stream.resume_token
    refusal = hosted.post("change-version", version="8.3.7")
    assert refusal.status_code == 400
    assert "method: copy" in refusal.text
    preview = hosted.post("change-version", version="8.3.7", method="copy", dry_run=True).json()
    assert preview["ok"], preview["checks"]
    assert (preview["method"], preview["fcv_after"], preview["irreversible"]) == ("copy", "8.3", False)

    with journals.writing(uri, tmp_path, journals.with_node(tmp_path)) as reports:
        operation = succeeded(by_copy(hosted, "8.3.7"))

    assert_each_write_once(hosted, reports)
    assert ({*hosted.versions}, hosted.primary.fcv, hosted.uri) == ({"8.3.7"}, "8.3", uri)
    assert (hosted.config["members"], hosted.deployment["previous_version"]) == (members, "6.0.16")
    assert operation["impact"]["errors"] == 0
    assert not leftovers(hosted)
    assert hosted.primary.ask({"getParameter": 1, "ttlMonitorEnabled": 1})["ttlMonitorEnabled"]
    with data_of(hosted) as data:
        assert data.people.find_one({"name": "ANN 7"}, collation=CASE_BLIND)["name"] == "Ann 7"
        assert data.people.estimated_document_count() == 500
        assert data.people.index_information()["seen_1"]["expireAfterSeconds"] == 3600
        with pytest.raises(OperationFailure, match="resume point may no longer be"):
            data.people.watch(resume_after=token).try_next()
        with data.people.watch() as stream:
            data.people.insert_one({"_id": "new"})
            assert next(stream)["documentKey"] == {"_id": "new"}


@contextmanager
def counting(uri):
    """Yields the rounds that each kind of write has had acknowledged, and its errors."""
    client = pymongo.MongoClient(uri)
    counters, is_done = client.get_default_database().counters, threading.Event()
    kinds = ("bulk", "many", "transaction")
    counters.insert_many({"_id": f"{kind} {n}", "kind": kind, "n": 0} for kind in kinds for n in range(20))
    one = {"$inc": {"n": 1}}

    def transaction():
        with client.start_session() as session:
            session.with_transaction(lambda s: counters.update_many({"kind": "transaction"}, one, session=s))

    writes = {
        "bulk": lambda: counters.bulk_write(
            [pymongo.UpdateOne({"_id": f"bulk {n}"}, one) for n in range(20)]
        ),
        "many": lambda: counters.update_many({"kind": "many"}, one),
        "transaction": transaction,
    }
    rounds, errors = dict.fromkeys(kinds, 0), {kind: [] for kind in kinds}

    def repeat(kind):
        while not is_done.wait(0.05):
            try:
                writes[kind]()
                rounds[kind] += 1
            except PyMongoError as error:
                errors[kind].append(error)

    threads = [threading.Thread(target=repeat, args=[kind]) for kind in kinds]
    for thread in threads:
        thread.start()
    try:
        yield rounds, errors
    finally:
        is_done.set()
        for thread in threads:
            thread.join()
        client.close()


def test_back_after_finalizing_at_a_chosen_moment_under_bulks_and_transactions(host):
    hosted = host("8.0.23")
    refusal = hosted.post("change-version", version="7.0.34").json()
    assert "no_way_back" in str(refusal)
    assert "method: copy" in str(refusal)
    # Or the change would make this stepdown, which can cut an update of many short.
    assert hosted.run("step-down")["state"] == "succeeded"
    with counting(hosted.uri) as (rounds, errors), data_of(hosted) as data:
        data.orders.insert_one({"_id": 1})
        change = by_copy(hosted, "7.0.34", await_cut_over=True)
        change.until(lambda operation: operation["awaiting"] == "cut_over", timeout=300)
        assert change.now["progress"]["copied_bytes"] > 0
        assert hosted.api.post(f"operations/{change.id}/pause/").status_code == 409
        uri = hosted.api.get(f"deployments/{hosted.deployment_id}/copy-connection/").json()["uri"]
        with pymongo.MongoClient(uri) as client:
            copy = client.get_default_database()
            assert client.server_info()["version"] == "7.0.34"
            assert copy.orders.distinct("_id") == [1]
            with pytest.raises(OperationFailure, match="not authorized"):
                copy.counters.insert_one({})
        with data.counters.watch() as stream:
            change.ask("cut-over")
            kinds = set()
            ends_at = time.monotonic() + 400
            with pytest.raises(OperationFailure, match="resume point may no longer be"):
                kinds.update(
                    e["operationType"] for e in takewhile(lambda _: time.monotonic() < ends_at, stream)
                )
        succeeded(change)
    assert kinds == {"update"}
    assert ({*hosted.versions}, hosted.primary.fcv) == ({"7.0.34"}, "7.0")
    # No driver retries an update of many, so the one that waited during the pause fails.
    assert (errors["bulk"], errors["transaction"]) == ([], [])
    with data_of(hosted) as data:
        for kind, number in rounds.items():
            assert data.counters.distinct("n", {"kind": kind}) == [number]
        assert "copy-reader" not in str(hosted.primary.ask({"usersInfo": {"forAllDBs": True}}))


@pytest.mark.parametrize(
    "fields",
    [
        {"members": [{}]},
        {"members": [{}, {"priority": 0}, {"priority": 0}]},
        {"members": [{}, {"priority": 2}, {"arbiterOnly": True}], "tls": "required"},
        {"members": [{}, {}, {"votes": 0, "secondaryDelaySecs": 3600}]},
    ],
    ids=["alone", "one_electable", "arbiter_and_tls", "delayed"],
)
def test_other_layouts(host, tmp_path, fields):
    hosted = host("7.0.34", **fields)
    members = hosted.config["members"]
    preview = hosted.post("change-version", version="8.0.23", method="copy", dry_run=True).text
    with journals.writing(hosted.uri, tmp_path, journals.with_node(tmp_path)) as reports:
        operation = succeeded(by_copy(hosted, "8.0.23"))
    has_no_successor = sum(member["priority"] > 0 for member in members) == 1
    assert ("is restarted once" in preview) == has_no_successor
    assert ("Verified: primary on 7.0.34" in timeline(operation)) == has_no_successor
    assert_each_write_once(hosted, reports)
    assert ({*hosted.versions}, hosted.config["members"]) == ({"8.0.23"}, members)


def test_times_on_either_side_of_the_switch_can_be_restored(host):
    hosted = host("7.0.34", members=[{}])
    back_up(hosted)
    with data_of(hosted) as data:
        data.orders.insert_one({"_id": 1})
        before = moment()
        succeeded(by_copy(hosted, "8.0.23"))
        back_up(hosted)
        data.orders.insert_one({"_id": 2})
        after = moment()
        data.orders.insert_one({"_id": 3})
    for at, version, orders in ((after, "8.0.23", [1, 2]), (before, "7.0.34", [1])):
        with made_by(hosted, "restore", at=at, plan="single") as copy, data_of(copy) as data:
            assert (copy.versions, data.orders.distinct("_id")) == ([version], orders)


def test_what_a_copy_cannot_carry_is_refused_and_a_cancel_changes_nothing(host):
    hosted = host("7.0.34", members=[{}])
    process = hosted.primary.process
    with hosted.primary.client() as client:
        client.admin.notes.insert_one({})
        assert (
            "admin is copied, and it has notes"
            in hosted.post("change-version", version="8.0", method="copy").text
        )
        client.admin.notes.drop()
    with data_of(hosted) as data:
        data.create_collection("readings", timeseries={"timeField": "at"})
        data.readings.insert_many({"at": datetime.now(UTC), "noise": os.urandom(2000)} for _ in range(1000))
        assert "Use a live migration" in hosted.post("change-version", version="8.0", method="copy").text
        data.readings.drop()
    change = by_copy(hosted, "8.0.23", await_cut_over=True)
    change.until(lambda operation: operation["awaiting"], timeout=300)
    change.ask("cancel")
    assert (change.end()["state"], hosted.primary.process) == ("cancelled", process)
    until(lambda: not work_left(hosted.stack))


def test_a_transaction_that_stays_open_makes_it_give_up_with_nothing_changed(host, tmp_path):
    hosted = host("7.0.34", members=[{}])
    # Or the change would make this restart, which waits for the transaction.
    assert hosted.run("restart")["state"] == "succeeded"
    process = hosted.primary.process
    hosted.primary.ask({"setParameter": 1, "transactionLifetimeLimitSeconds": 900})
    with data_of(hosted) as data, journals.writing(hosted.uri, tmp_path) as reports:
        data.orders.insert_one({})
        with data.client.start_session() as session, session.start_transaction():
            data.orders.insert_one({}, session=session)
            change = by_copy(hosted, "8.0.23")
            change.until(lambda operation: "1 transaction open" in str(operation), timeout=300)
            # What a member would be started with after a reboot.
            assert hosted.deployment["version"] == "7.0.34"
            operation = change.end()
        assert data.orders.count_documents({}) == 2
    assert operation["state"] == "failed"
    assert "the application has 1 transaction open" in operation["reason"]
    assert (hosted.primary.process, hosted.deployment["version"]) == (process, "7.0.34")
    assert_each_write_once(hosted, reports)


def test_the_worker_is_killed_at_every_step(tmp_path):
    settings = BRISK | {"DJANGO_SETTINGS_MODULE": "tests.support.crash_points", "CHANGEOVER_LEASE_SECONDS": 2}
    with Stack(settings, ["7.0.34", "8.0.23"]) as stack:
        hosted = Hosted.create(stack, "7.0.34", members=[{}])
        with journals.writing(hosted.uri, tmp_path) as reports, killed_at(stack, ["after"]) as steps:
            operation = stack.wait(by_copy(hosted, "8.0.23").id, timeout=1500)
        assert operation["state"] == "succeeded", timeline(operation)
        assert steps >= {"copy_follow", "switch_commit", "switch_seal", "copy_record_switch"}
        assert_each_write_once(hosted, reports)
