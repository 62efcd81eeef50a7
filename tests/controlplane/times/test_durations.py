from fractions import Fraction

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from changeover_client import arguments
from controlplane.refusals import Refusal
from controlplane.times.durations import duration, exact_duration, measured, read_duration

EVERYWHERE = ["5400", "90min", "90 Minutes", "1.5 h", "1h30m", "1 hour and 30 minutes", "01:30", "1:30:00"]


@pytest.mark.parametrize(
    "typed",
    [
        *EVERYWHERE,
        *("5,400 s", "5\u202f400\u00a0s", "1\u00a0hour, 30\u00a0minutes", "an hour and 30 mins.", "PT1H30M"),
        *("About 90 min", "~1.5 h", "in 90 minutes", "“90m”\n", "\uff19\uff10m", "5,400,000 ms"),
    ],
)
def test_a_length_of_time_is_read_as_people_write_it(typed):
    assert read_duration(typed, "seconds") == 5400


@pytest.mark.parametrize("typed", EVERYWHERE)
def test_the_command_line_reads_its_own_timeouts_alike(typed):
    assert arguments.seconds(typed) == 5400


def test_a_number_alone_is_in_the_fields_unit_and_a_clock_is_hours_and_minutes():
    assert [read_duration(typed, "hours") for typed in ("6", "06:30", "P1M")] == [6, 6.5, 720]


@pytest.mark.parametrize(
    "typed",
    ["", "-5m", "1,5 h", "0,500 s", "1h30", "1h 2h", "6:75", "nan", "1e3", "5 minutes ago", "h", "as"],
)
def test_an_unclear_length_of_time_is_refused_with_examples(typed):
    with pytest.raises(Refusal, match=r"is not a length of time\. Write it like 15 minutes"):
        read_duration(typed, "seconds")


@seed(23)
@given(st.integers(0, 10**12) | st.integers(0, 10**7))
def test_a_printed_length_of_time_is_read_back(milliseconds):
    seconds = Fraction(milliseconds, 1000)
    assert read_duration(exact_duration(seconds), "days") * 86400 == seconds
    for rounded in (duration, measured):
        read = read_duration(rounded(float(seconds)), "seconds")
        assert abs(read - seconds) <= max(0.5, seconds / 4)
        assert read_duration(rounded(float(read)), "seconds") == read


@pytest.mark.parametrize("typed", ["6M", " 6 M.", "in 6M", "“6M”", "\uff16\uff2d"])
def test_a_lone_capital_m_could_be_months_and_is_refused(typed):
    with pytest.raises(Refusal, match="Write 6 minutes or 6 months"):
        read_duration(typed, "minutes")
    assert [read_duration(clear, "minutes") for clear in ("6m", "6 MIN", "PT6M", "0H 6M")] == [6] * 4
