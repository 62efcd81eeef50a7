"""The sample, the comparison and the report, without a server."""

import random
import subprocess
import sys

import pytest

from insights.rehearsal.rules import determinism
from insights.rehearsal.rules import sample as sampling
from insights.rehearsal.rules.comparison import TIMED_OUT, Cause, Facts, Trial, compare
from insights.rehearsal.rules.report import Replay, report
from insights.rehearsal.rules.sample import Sample, read_of


def entry(op="query", **command):
    return {"op": op, "ns": "shop.orders", "command": command}


def sample_of(*entries):
    sample = Sample()
    for each in entries:
        sample.add(each)
    return sample


def trial(digest=1, pinned=1, plan="index a_1", examined=100, error=None):
    return Trial(Facts(error, 1, plan, 0, examined), digest, pinned)


@pytest.mark.parametrize(
    "other",
    [
        entry("command", aggregate="orders", pipeline=[{"$match": {}}, {"$merge": "other"}]),
        entry("command", aggregate="orders", pipeline=[{"$out": "other"}]),
        entry("command", aggregate=1, pipeline=[{"$documents": []}]),
        entry("command", findAndModify="orders", query={}, remove=True),
        entry("command", explain={"find": "orders"}),
        entry("update", q={}, u={}),
        entry("getmore", getMore=1) | {"originatingCommand": {"find": "orders"}},
        entry(find="orders") | {"errCode": 13},
    ],
)
def test_only_reads_that_worked_are_recorded(other):
    assert read_of(other) is None


def test_a_read_loses_its_session_and_keeps_what_decides_its_result():
    given = entry(find="orders", filter={"a": 1}, limit=2, lsid={}, txnNumber=1, comment="x", readConcern={})
    assert read_of(given).command == {"find": "orders", "filter": {"a": 1}, "limit": 2}


def test_the_sample_is_bounded_and_a_rare_shape_comes_early(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SHAPES", 2)
    frequent = [entry(find="orders", filter={"a": n % 50}) for n in range(500)]
    random.Random(1).shuffle(frequent)
    huge = entry(**{"$truncated": '{ find: "orders", filter: { a: { $in: [ 1, ...'})
    sample = sample_of(*frequent, entry(find="orders", filter={"rare": 1}), entry(find="third"), huge)
    assert len({str(read.command) for read in sample.reads}) == len(sample.reads) == sampling.EXAMPLES + 1
    assert str(sample.reads[1].shape) == "find({ rare: ? })"
    assert (sample.recorded, sample.left_out, sample.too_large) == (502, 1, 1)


def test_the_sample_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_BYTES", 2500)
    assert len(sample_of(*(entry(find=f"c{n}", filter={"a": "x" * 1000}) for n in range(9))).reads) == 2


@pytest.mark.parametrize(
    ("before", "after", "differs", "cause"),
    [
        ([trial()] * 2, [trial()] * 2, (), None),
        ([trial()] * 2, [trial(2, 2)] * 2, ("result",), None),
        ([trial(), trial(3)], [trial(2, examined=900)] * 2, (), None),
        ([trial(pinned=None)] * 2, [trial(2, None)] * 2, (), Cause.UNSTEADY),
        ([trial(), trial(3, 3)], [trial(2, 2)] * 2, (), Cause.UNSTEADY),
        ([trial()] * 2, [trial(plan="index b_1")] * 2, ("plan",), None),
        ([trial()] * 2, [trial(), trial(plan="index b_1", examined=900)], (), None),
        ([trial()] * 2, [trial(examined=140)] * 2, (), None),
        ([trial()] * 2, [trial(examined=150)] * 2, ("cost",), None),
        ([trial()] * 2, [trial(examined=10)] * 2, ("cost",), None),
        ([trial()] * 2, [trial(error="BadValue")] * 2, ("error",), None),
        ([trial()] * 2, [trial(error="ConnectionLost"), trial()], (), Cause.UNSTEADY),
        ([trial(error="BadValue")], [], (), Cause.FAILS_BEFORE),
        ([trial(), trial(error=TIMED_OUT)], [], (), Cause.TOO_SLOW),
        ([trial()] * 2, [], (), Cause.OUT_OF_TIME),
    ],
)
def test_only_what_every_run_agrees_on_is_a_difference(before, after, differs, cause):
    finding = compare(before, after, is_volatile=False)
    assert (finding.differs, finding.cause) == (differs, cause)


def test_a_volatile_read_can_still_fail():
    assert compare([trial()], [trial(2, 2)], is_volatile=True).differs == ()
    assert compare([trial()], [trial(error="BadValue")], is_volatile=True).differs == ("error",)


def test_a_joined_view_counts():
    views = {
        "lucky": {"viewOn": "users", "pipeline": [{"$sample": {"size": 1}}]},
        "above": {"viewOn": "lucky", "pipeline": []},
        "some": {"viewOn": "users", "pipeline": [{"$limit": 1}]},
    }
    above, some = ({"aggregate": "orders", "pipeline": [{"$unionWith": name}]} for name in ("above", "some"))
    assert (determinism.is_volatile(above, views), determinism.is_volatile(some, views)) == (True, False)
    assert determinism.pinned(some, views, is_cut=False) is None


def test_a_run_that_compared_nothing_never_reads_as_no_difference():
    sample = sample_of(entry(find="orders"))
    empty = report(Sample(), [], 60, [])
    failing = report(sample, [Replay(sample.reads[0], before=[trial(error="BadValue")])], 60, [])
    assert (empty.verdict, failing.verdict) == ("nothing_recorded", "nothing_compared")
    assert all("says nothing about the application" in each.summary for each in (empty, failing))


@pytest.mark.slow
def test_the_job_does_not_load_django():
    code = "import sys, insights.rehearsal.jobs.reads; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
