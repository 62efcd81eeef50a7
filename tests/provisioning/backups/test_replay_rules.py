from datetime import UTC, datetime

import pytest
from bson import encode

from provisioning.backups.rules.replay import Replayer
from provisioning.domain.versions import Series
from provisioning.drivers import oplog

ICUS = {"6.0.16": "75.1", "7.0.34": "75.1", "8.0.23": "57.1", "8.3.7": "57.1"}
COLLATION = {"collation": {"locale": "en", "version": "57.1"}}


def at(minute):
    return datetime(2026, 1, 1, 0, minute, tzinfo=UTC)


def replayer(version, *changes):
    return Replayer(version, Series.of(version), [(at(minute), then) for minute, then in changes], ICUS)


def test_each_stretch_goes_to_the_version_that_ran_then_going_back_included():
    chooser = replayer("7.0.34", (10, "8.0.23"), (20, "7.0.34"))
    assert [chooser.advance(at(minute)) for minute in (9, 10, 19, 20)] == [
        "7.0.34",
        "8.0.23",
        "8.0.23",
        "7.0.34",
    ]


def test_during_a_change_a_collation_shows_who_wrote_it_and_keeps_the_other_version_away():
    chooser = replayer("7.0.34", (10, "7.0.34"))
    assert chooser.advance(at(1), icu="75.1") == "7.0.34"
    assert chooser.advance(at(2), icu="57.1") == chooser.advance(at(3)) == "8.0.23"
    assert chooser.prefer("7.0.34") == "8.0.23"
    assert chooser.advance(at(10)) == "7.0.34", "The rollback has ended."


def test_during_a_change_over_several_series_each_replays_the_raising_of_its_own_fcv():
    chooser = replayer("6.0.16", (10, "8.3.7"))
    assert [chooser.advance(at(1), Series.of(fcv)) for fcv in ("7.0", "8.0")] == ["7.0.34", "8.0.23"]
    assert chooser.prefer("6.0.16") == "8.0.23"


@pytest.mark.parametrize(
    ("op", "ns", "o", "icu"),
    [
        ("c", "shop.$cmd", {"create": "people"} | COLLATION, "57.1"),
        ("c", "shop.$cmd", {"startIndexBuild": "people", "indexes": [{}, COLLATION]}, "57.1"),
        ("c", "admin.$cmd", {"applyOps": [{"op": "c", "ns": "shop.$cmd", "o": COLLATION}]}, "57.1"),
        ("i", "shop.system.views", COLLATION, "57.1"),
        ("i", "shop.people", COLLATION, None),
        ("c", "admin.$cmd", {"applyOps": [{"op": "i", "ns": "shop.people", "o": {"collation": 1}}]}, None),
    ],
)
def test_only_a_definition_names_an_icu(op, ns, o, icu):
    [entry] = oplog.entries_in(encode({"op": op, "ns": ns, "o": o}))
    assert oplog.icu_named_by(entry) == icu
