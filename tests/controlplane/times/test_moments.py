from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import time_machine
from django.contrib.humanize.templatetags.humanize import naturaltime
from hypothesis import given, seed
from hypothesis import strategies as st

from controlplane.refusals import Refusal
from controlplane.times.moments import read_moment, shown, shown_with_zone
from controlplane.times.reader import localize
from controlplane.times.zones import zone_names

MOMENT = datetime(2026, 3, 1, 14, 5, 9, tzinfo=UTC)
NEW_YORK = "America/New_York"


@pytest.mark.parametrize(
    "typed",
    [
        "2026-03-01T14:05:09Z",
        "2026-03-01 14:05:09",
        "20260301T140509Z",
        " 2026-03-01\u00a014:05:09 UTC\n",
        "\u201c2026-03-01t14:05:09.000z\u201d",
        "2026-03-01T15:05:09+01:00",
        "2026-03-01 09:05:09 -0500",
        "2026-03-01 09:05:09 \u221205:00",
        "2026-03-01 09:05:09 -0500 EST",
        "2026-03-01 14:05:09 +0000 UTC",
        "2026-03-01T09:05:09-05:00[America/New_York]",
        "2026-03-01 15:05:09 GMT+01:00",
        'ISODate("2026-03-01T14:05:09Z")',
        "2026-03-01 19:35:09 +5:30",
        "2026-03-01 19:35:09 Asia/Kolkata",
        "2026-03-01 15:05:09 CET",
        "2026-03-01 15:05:09 (cet)",
        "2026/3/1 9:05:09 am ET",
        "2026-03-01, 3:05:09 p.m. Amsterdam",
        "2026-03-01 15:05:09 Amsterdam",
        "2026-03-01 09:05:09 new york",
        "2026-03-01 09:05:09 EST (2026-03-01 14:05:09 UTC)",
    ],
)
def test_a_time_is_read_as_people_paste_it(typed):
    assert read_moment(typed) == MOMENT


@pytest.mark.parametrize(
    ("typed", "zone"),
    [
        ("2026-03-01 09:05:09", NEW_YORK),
        ("2026-03-01 19:35:09", "+5:30"),
        ("2026-03-01 15:05:09", "CET"),
        ("2026-03-01 14:05:09Z", NEW_YORK),
        ("2026-03-01 19:35:09 IST", "Asia/Calcutta"),
        ("2026-03-01 22:05:09 CST", "Asia/Shanghai"),
    ],
)
def test_the_readers_zone_counts_unless_the_time_names_one(typed, zone):
    assert read_moment(typed, zone) == MOMENT


@pytest.mark.parametrize(
    ("typed", "zone", "cause"),
    [
        *((typed, "UTC", "like 2026-03-01 14:05:09") for typed in ("yesterday", "01/03/2026")),
        ("03/04/2026 10:00", "UTC", "could be swapped"),
        *(
            (typed, "UTC", "like 2026-03-01 14:05:09")
            for typed in ("2026-02-30 10:00", "2026-03-01 14:05 PM")
        ),
        ("0001-01-01T00:00+05:00", "", "like 2026-03-01 14:05:09"),
        ("2026-03-01 14:05", "", "Say which time zone"),
        ("2026-03-01 14:05", "Mars", "'Mars' is no time zone"),
        ("2026-03-01 14:05 IST", NEW_YORK, "'IST' does not name one time zone"),
        ("2026-07-01 14:05 CET", "", "on CEST, not CET"),
        ("2026-03-08 02:30", NEW_YORK, "There was no 2026-03-08 02:30:00 in America/New_York"),
        ("2026-11-01 01:30", NEW_YORK, "01:30:00 -04:00 for the first time, or -05:00 for the second"),
        ("2026-11-01 01:30 ET", "", "came twice"),
    ],
)
def test_what_is_not_one_moment_is_refused_with_the_way_out(typed, zone, cause):
    with pytest.raises(Refusal, match=cause):
        read_moment(typed, zone)


def test_an_abbreviation_tells_the_two_halves_of_a_repeated_hour_apart():
    hours = [read_moment(f"2026-11-01 01:30 {short}").astimezone(UTC).hour for short in ("EDT", "EST")]
    assert hours == [5, 6]


@seed(15)
@given(
    st.datetimes(datetime(2020, 1, 1), datetime(2035, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(
        [NEW_YORK, "Europe/Dublin", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Sao_Paulo"]
    ),
)
def test_what_the_page_shows_is_read_back_as_the_same_moment(moment, zone):
    moment = moment.replace(microsecond=0)
    assert read_moment(shown_with_zone(moment.astimezone(ZoneInfo(zone))), zone).astimezone(UTC) == moment


NOW = datetime(2026, 3, 2, 3, 0, tzinfo=UTC)  # Still 1 March in New York.


@pytest.mark.parametrize(
    "typed",
    [
        *("09:05:09", "9:05:09 am", "today 09:05:09", "09:05:09 EST", "14:05:09 UTC", "yesterday 14:05:09Z"),
        *("12h 54m 51s", "12\u00a0hours, 54\u00a0minutes and 51 seconds ago", "-46491s"),
        *("Mar 1, 2026, 9:05:09\u202fAM", "1 March 2026 at 09:05:09", "Sun, 01 Mar 2026 14:05:09 GMT"),
        "Sun Mar 01 2026 09:05:09 GMT-0500 (Eastern Standard Time)",
    ],
)
def test_a_time_of_day_an_age_and_a_named_month_are_read(typed):
    assert read_moment(typed, NEW_YORK, NOW) == MOMENT


def test_a_time_of_day_that_is_still_to_come_is_yesterdays():
    assert read_moment("23:00", NEW_YORK, NOW) == datetime(2026, 3, 1, 4, tzinfo=UTC)


def test_an_age_is_elapsed_time_when_the_clocks_change_and_a_repeated_time_of_day_is_refused():
    now = datetime(2026, 11, 1, 7, tzinfo=UTC)
    assert read_moment("2 hours ago", NEW_YORK, now).astimezone(UTC).hour == 5
    with pytest.raises(Refusal, match="came twice"):
        read_moment("01:30", NEW_YORK, now)


@pytest.mark.parametrize("typed", ["15", "0630", "25:00", "today", "15 minuts", "999999 years", "Mar 1"])
def test_what_is_only_part_of_a_time_is_refused(typed):
    with pytest.raises(Refusal, match="06:30 or 15 minutes ago"):
        read_moment(typed)


INSTANTS = st.integers(1_600_000_000, 2_000_000_000).map(lambda n: datetime.fromtimestamp(n, UTC))
# Around the clocks' going back in New York and in Europe.
REPEATED = st.builds(
    lambda start, n: datetime.fromtimestamp(start + n, UTC),
    st.sampled_from([1793509200, 1792886400]),
    st.integers(0, 7200),
)


@seed(23)
@given(
    INSTANTS | REPEATED,
    st.sampled_from(zone_names()) | st.sampled_from([NEW_YORK, "Asia/Manila", "Europe/Paris"]),
)
def test_a_pages_time_is_read_back_in_the_readers_zone_and_by_the_api(moment, zone):
    printed = localize(shown(moment), ZoneInfo(zone))
    assert printed.startswith(f"{moment.astimezone(ZoneInfo(zone)):%F %T} ")
    assert {read_moment(printed, reader).astimezone(UTC) for reader in (zone, "UTC")} == {moment}


@seed(23)
@given(st.integers(-(10**8), 10**8) | st.integers(-(10**5), 10**5))
def test_a_pages_age_is_read_back_to_its_last_unit(seconds):
    at = NOW - timedelta(seconds=seconds)
    with time_machine.travel(NOW, tick=False):
        printed = str(naturaltime(at))
    # Django prints two adjacent units, or one below a day. Months differ in length by up to three days.
    lost = {"year": 34 * 86400, "month": 10 * 86400, "week": 86400, "day": 3600, "hour": 3600, "minute": 60}
    allowed = next((size for unit, size in lost.items() if unit in printed), 1)
    assert abs((read_moment(printed, now=NOW) - at).total_seconds()) < allowed


@pytest.mark.parametrize("moment", [MOMENT, MOMENT.replace(month=7)])
def test_the_name_of_every_zone_is_read_back_in_winter_and_summer(moment):
    printed = {localize(shown(moment), ZoneInfo(zone)) for zone in zone_names()}
    assert [text for text in printed if read_moment(text) != moment] == []


@pytest.mark.parametrize("typed", ["2026-03-01 14:05-14:30", "2026-03-01 14:05+14:30", "6M ago"])
def test_an_offset_that_no_place_has_and_an_unclear_unit_are_refused(typed):
    with pytest.raises(Refusal):
        read_moment(typed)
