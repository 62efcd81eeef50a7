from datetime import UTC, datetime, timedelta
from itertools import cycle, islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alerts.rules.catalogue import RULES
from alerts.rules.streaks import Timing, advance

START = datetime(2031, 1, 1, tzinfo=UTC)
TIMING = Timing(hold=30, clear=40, longest_gap=45)
VERDICTS = {"X": True, ".": False, "?": None}


def story(readings, timing=TIMING, step=10):
    """One letter a reading: F while the alert is open."""
    streak, told = None, ""
    for number, letter in enumerate(readings):
        streak = advance(streak, VERDICTS[letter], START + timedelta(seconds=number * step), timing)
        told += "F" if streak and streak.ripe else "-"
    return told


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ("XXXX", "---F"),
        ("XXX.....XXX", "-----------"),
        ("XXXX.....", "---FFFFF-"),
        ("XXXX....X....", "---FFFFFFFFFF"),
        ("XX??XXX", "------F"),
        ("XX?????XXX", "----------"),
        ("XXXX??????????", "---FFFFFFFFFFF"),
        ("XXXX...?.....", "---FFFFFFFFF-"),
        ("X.X.X.X.X.X.", "------------"),
        ("X.." * 20, "---" * 20),
        ("XX.." * 5, "-" * 17 + "FFF"),
    ],
)
def test_hold_and_clear_times(readings, expected):
    assert story(readings) == expected


def test_one_reading_looked_at_again_and_again_never_ripens():
    assert "F" not in story("X" * 50, step=0)


def test_two_readings_far_apart_say_nothing_of_the_time_between():
    assert "F" not in story("XXXX", step=3600)


def test_a_short_spike_every_few_minutes_never_fires():
    assert "F" not in story(("XXXX" + "." * 20) * 200, Timing(600, 300, 45))


@pytest.mark.parametrize("kind", ["member_down", "no_primary", "replication_lag", "cpu"])
def test_a_condition_that_flips_every_twenty_seconds_for_hours_is_one_alert(kind):
    defaults = RULES[kind].defaults
    told = story(islice(cycle("XX.."), 1080), Timing(defaults.hold_seconds, defaults.clear_seconds, 45))
    assert told.count("-F") == 1
    assert "F-" not in told


@settings(derandomize=True, deadline=None)
@given(st.text("X.?", max_size=60))
def test_it_fires_only_on_a_bad_reading_and_resolves_only_after_unbroken_good_ones(readings):
    told = story(readings)
    for end in range(1, len(readings) + 1):
        seen, change = readings[:end], told[max(0, end - 2) : end]
        if change == "-F":
            assert seen.endswith("XX")
            assert seen.count("X") >= 4
        if change == "F-":
            assert seen.endswith(".....")
        if seen.endswith("XXXX"):
            assert change.endswith("F")
        if seen.endswith("....."):
            assert change.endswith("-")
