import random
from datetime import UTC, datetime, time, timedelta

import pytest

from controlplane.refusals import Refusal
from fleet.rules.typed_windows import clock_from, day_from, window_from, zone_from
from fleet.rules.windows import DAYS, LAST_CALL, SHORTEST, Window, zone_named


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("window", "now", "opens", "closes"),
    [
        ("sat 22:00 02:00 UTC", "2027-01-10 01:00", "2027-01-09 22:00", "2027-01-10 02:00"),
        ("sat 22:00 02:00 UTC", "2027-01-10 01:51", "2027-01-16 22:00", "2027-01-17 02:00"),
        ("sun 00:00 00:00 UTC", "2027-01-04 00:00", "2027-01-10 00:00", "2027-01-11 00:00"),
        ("sun 24:00 02:00 UTC", "2027-01-05 00:00", "2027-01-11 00:00", "2027-01-11 02:00"),
        ("mon 01:00 02:00 Auckland", "2027-01-09 00:00", "2027-01-10 12:00", "2027-01-10 13:00"),
        ("mon 01:00 02:00 UTC-3:30", "2027-01-09 00:00", "2027-01-11 04:30", "2027-01-11 05:30"),
        # Berlin's clocks skip 02:00 to 03:00 on 28 March, and repeat that hour on 31 October.
        ("sun 04:00 05:00 Berlin", "2027-03-22 00:00", "2027-03-28 02:00", "2027-03-28 03:00"),
        ("sun 01:00 04:00 Berlin", "2027-03-22 00:00", "2027-03-28 00:00", "2027-03-28 02:00"),
        ("sun 02:00 03:00 Berlin", "2027-03-22 00:00", "2027-03-28 01:00", "2027-03-28 01:30"),
        ("sun 02:00 03:00 Berlin", "2027-10-25 00:00", "2027-10-31 00:00", "2027-10-31 02:00"),
    ],
)
def test_the_next_opening(window, now, opens, closes):
    assert window_from(*window.split()).next_opening(utc(now)) == (utc(opens), utc(closes))


def test_a_change_begins_within_a_week_and_inside_the_window_on_the_local_clock():
    dice = random.Random(1)
    for _ in range(3000):
        zone = dice.choice(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Pacific/Kiritimati"])
        start, hours = dice.randrange(24), dice.randint(2, 24)
        window = Window(dice.choice(DAYS), time(start), time((start + hours) % 24), zone)
        now = utc("2027-01-01") + timedelta(minutes=dice.randrange(366 * 24 * 60))
        begins, (opens, closes) = window.earliest_start(now), window.next_opening(now)
        assert now <= begins <= min(now + timedelta(days=7), closes - LAST_CALL)
        assert closes - opens >= SHORTEST
        assert window.earliest_start(begins) == begins
        local = begins.astimezone(zone_named(zone))
        assert ((local.weekday() - DAYS.index(window.day)) * 24 + local.hour - start) % 168 < hours


@pytest.mark.parametrize(
    ("clean", "spellings"),
    [
        (time(22, 30), ["22:30", " 22.30 ", "2230", "22h30", "10:30 PM", "10:30p.m.", "22:30:00", "'22:30'"]),
        (time(0), ["0", "00:00", "24:00", "12am", "Midnight"]),
        (time(12), ["12", "12 pm", "noon"]),
        (time(2), ["2", "02:00", "2am", "200", "2h", "\uff12:00"]),
    ],
)
def test_times_as_typed(clean, spellings):
    assert {clock_from(typed, "start") for typed in spellings} == {clean}


@pytest.mark.parametrize(
    ("clean", "spellings"),
    [
        ("America/New_York", ["america/new_york", " New York ", '"America / New York"']),
        ("America/Sao_Paulo", ["São Paulo"]),
        ("UTC", ["utc", "GMT", "Z", "UTC+0", "Etc/UTC"]),
        ("UTC+05:30", ["UTC+5:30", "gmt +0530", "+05:30"]),
        ("UTC-08:00", ["UTC-8", "UTC\N{MINUS SIGN}08:00"]),
    ],
)
def test_time_zones_as_typed(clean, spellings):
    assert {zone_from(typed) for typed in spellings} == {clean}


def test_days_as_typed():
    assert {day_from(typed) for typed in ["Thursday", " THU ", "thurs.", "Thursdays", "th"]} == {"thursday"}


@pytest.mark.parametrize(
    ("field", "typed"),
    [
        *(("day", typed) for typed in ["", "t", "0", "someday"]),
        *(("start", typed) for typed in ["", "25:00", "22:60", "13pm", "0am", "-1", "2:5"]),
        *(("time_zone", typed) for typed in ["", "EST", "localtime", "../etc/passwd", "UTC+15", "Europe"]),
        ("end", "22:29"),
    ],
)
def test_what_is_no_window_names_its_field(field, typed):
    with pytest.raises(Refusal) as refusal:
        window_from(**{"day": "sun", "start": "22:00", "end": "23:00", "time_zone": "UTC"} | {field: typed})
    assert refusal.value.field == field
