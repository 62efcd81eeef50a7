import math

import pytest

from insights.charts.forecast import Growth, bytes_per_day
from insights.history.tiers import DAY, HOUR


def rate(size_on_day, days=14):
    return bytes_per_day([(at, size_on_day(at / DAY)) for at in range(0, int(days * DAY) + 1, HOUR)])


@pytest.mark.parametrize("days", [1, 1.5, 2, 14])
def test_steady_growth(days):
    assert rate(lambda day: 50_000 + 1000 * day, days) == 1000


def test_less_than_a_day_says_nothing():
    assert (rate(lambda day: 1000 * day, days=0.9), bytes_per_day([])) == (None, None)


@pytest.mark.parametrize("days", [3.3, 14])
def test_a_daily_cycle_is_no_growth(days):
    assert rate(lambda day: 50_000 + 5000 * math.sin(2 * math.pi * day), days) == 0


def test_the_first_import_is_not_taken_for_the_trend():
    assert rate(lambda day: 1000 * day + (500_000 if day > 1.5 else 0)) == 1000


def test_a_clean_up_does_not_hide_the_growth_since():
    assert rate(lambda day: 1000 * day + (500_000 if day < 7.5 else 50_000)) == 1000


def test_growth_in_weekly_steps_is_growth():
    assert rate(lambda day: 50_000 + 7000 * ((day + 3) // 7)) == pytest.approx(1000, rel=0.3)


@pytest.mark.parametrize(
    ("used", "limit", "per_day", "outlook"),
    [
        (880, 1000, 10, "Full in about 12 days"),
        (130, 1000, 10, "Full in about 90 days"),
        (999, 1000, 10, "Full in about a day or less"),
        (1200, 1000, None, "Full"),
        (100, 1000, 1, "Not full within a year"),
        (100, 1000, 0, "Not growing"),
        (100, 1000, -5, "Not growing"),
        (100, 1000, None, "A forecast needs a day of history"),
        (100, None, 10, "Growing"),
    ],
)
def test_outlook(used, limit, per_day, outlook):
    assert Growth("plan", None, used, limit, per_day).outlook == outlook
