from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from controlplane.refusals import Refusal
from controlplane.times.moments import read_moment, shown_with_zone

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
