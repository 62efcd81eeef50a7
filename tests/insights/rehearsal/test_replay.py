"""Reads that were recorded on a real server, replayed before and after it changes."""

from types import SimpleNamespace

import msgspec
import pytest

from insights.advice.rules.shapes import Shape
from insights.rehearsal.jobs import replayer
from insights.rehearsal.rules.comparison import Cause
from insights.rehearsal.rules.sample import Read
from tests.support import rehearsals
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.rehearsals import BY_NULL, VALUE, application_on, recording, replayed, restart_on

pytestmark = pytest.mark.real
slow = pytest.mark.slow


def across(old, new):
    with PlainSet(shared_mongod(old), None, auth=True) as servers, application_on(servers, "shop") as app:
        rehearsals.fill(app)
        rehearsals.fill_legacy(app.legacy)
        rehearsals.fill_legacy(app.indexed)
        app.indexed.create_index("f")
        with recording(servers, "shop") as recorder:
            steady, volatile = rehearsals.read_steadily(app), rehearsals.read_by_chance(app)
            list(app.legacy.find({"f": None}))
            app.legacy.count_documents({"f": None})
            app.indexed.find_one({"f": None})
        report = replayed(
            servers, "shop", recorder.sample, lambda: restart_on(servers.members[0], shared_mongod(new))
        )
    assert [left.cause for left in report.not_compared] == [Cause.VOLATILE] * volatile
    assert (report.recorded, report.compared) == (steady + volatile + 3, steady + 3)
    assert VALUE not in msgspec.json.encode(report).decode()
    return report


def test_null_no_longer_matches_undefined_from_8_0():
    report = across("7.0.34", "8.0.23")
    assert [(found.collection, found.shape, found.differs) for found in report.differences] == [
        ("indexed", BY_NULL, ["result"]),
        ("legacy", "count({ f: null })", ["result"]),
        ("legacy", BY_NULL, ["result"]),
    ]
    assert [(found.before.documents, found.after.documents) for found in report.differences[1:]] == [
        (3, 2)
    ] * 2
    assert report.verdict == "different"


@pytest.mark.parametrize(
    "version", ["8.0.23", *(pytest.param(version, marks=slow) for version in ("6.0.16", "7.0.34", "8.3.7"))]
)
def test_nothing_differs_between_equal_versions(version):
    report = across(version, version)
    assert (report.differences, report.verdict, report.notes) == ([], "same", [])


@slow
@pytest.mark.parametrize(("old", "new"), [("6.0.16", "7.0.34"), ("8.0.23", "8.3.7")])
def test_another_series_format_of_explain_is_no_difference(old, new):
    assert across(old, new).differences == []


def test_a_lost_index_a_new_error_and_the_end_of_a_long_result_are_found(lone_server, live_data, monkeypatch):
    monkeypatch.setattr(replayer, "MAX_DOCUMENTS", 50)
    live_data.orders.insert_many({"_id": n, "user": n, "text": "1"} for n in range(200))
    live_data.orders.create_index("user")
    with application_on(lone_server, live_data.name) as app, recording(lone_server, app.name) as recorder:
        list(app.orders.find({"user": 7}))
        list(app.orders.find({"text": "1"}))
        list(app.orders.aggregate([{"$group": {"_id": {"$toInt": "$text"}}}]))
        list(app.orders.aggregate([{"$match": {"user": 1}}, {"$out": "written"}]))
        app.orders.update_one({"_id": 0}, {"$inc": {"writes": 1}})
    live_data.written.drop()

    def change():
        live_data.orders.drop_index("user_1")
        live_data.orders.update_one({"_id": 199}, {"$set": {"text": VALUE}})

    report = replayed(lone_server, live_data.name, recorder.sample, change)
    failing, long, scanning = report.differences
    assert (failing.differs, failing.after.error) == (["error"], "ConversionFailure")
    assert (long.differs, long.before.documents, long.after.documents) == (["result"], 200, 199)
    assert scanning.differs == ["plan", "cost"]
    assert (scanning.before.plan, scanning.after.plan) == ("index user_1", "collection scan")
    assert (scanning.before.documents_examined, scanning.after.documents_examined) == (1, 200)
    assert VALUE not in msgspec.json.encode(report).decode()
    assert "written" not in live_data.list_collection_names()
    assert live_data.orders.find_one({"_id": 0})["writes"] == 1


def test_the_server_refuses_a_replay_that_would_write_or_read_another_database(lone_server, live_data):
    live_data.orders.insert_one({})
    oplog = {"from": {"db": "local", "coll": "oplog.rs"}, "pipeline": [], "as": "all"}
    stages = [{"$out": "written"}, {"$merge": "written"}, {"$lookup": oplog}]
    reads = [
        Read(Shape("orders", "aggregate", pipeline=[stage]), {"aggregate": "orders", "pipeline": [stage]})
        for stage in stages
    ]
    sample = SimpleNamespace(reads=reads, recorded=3, too_large=0, left_out=0)
    report = replayed(lone_server, live_data.name, sample, lambda: None)
    assert [left.cause for left in report.not_compared] == [Cause.FAILS_BEFORE] * 3
    assert live_data.list_collection_names() == ["orders"]
