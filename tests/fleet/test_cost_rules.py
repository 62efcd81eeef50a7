import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from controlplane.refusals import Refusal
from fleet.rules.cost import FOR_EVER, Month, lines
from provisioning.domain.prices import Terms

NOW = datetime(2028, 3, 10, tzinfo=UTC)


@pytest.mark.parametrize("typed", ["2028-02", " “2028-2” ", "2028/02"])
def test_a_month_as_typed(typed):
    month = Month.typed(typed, NOW)
    assert (str(month), (month.end - month.start).days, str(month.previous)) == ("2028-02", 29, "2028-01")


@pytest.mark.parametrize("typed", ["2028-04", "2028-13", "0001-01", "March"])
def test_what_is_no_past_month_is_refused(typed):
    with pytest.raises(Refusal, match="no later than 2028-03"):
        Month.typed(typed, NOW)


@pytest.mark.parametrize("seed", range(30))
def test_the_lines_cover_a_life_once_and_add_up_to_its_hours(seed):
    chance, month = random.Random(seed), Month.of(NOW - timedelta(days=30 * seed))

    def moments(number):
        return sorted(month.start + timedelta(hours=chance.randrange(-200, 950)) for _ in range(number))

    def history(value):
        return [(until, value()) for until in (*moments(chance.randrange(4)), FOR_EVER)]

    def at(history, moment):
        return next(value for until, value in history if moment < until)

    def terms():
        return Terms(
            Decimal(chance.randrange(600)), chance.choice([0.5, 4, 25]), Decimal(chance.randrange(30))
        )

    (start, end), plans = moments(2), history(lambda: chance.choice("ab"))
    prices, stored = (
        {plan: history(terms) for plan in "ab"},
        [chance.randrange(40 * 2**30) for _ in range(32)],
    )
    found = lines(month, start, end, plans, prices, lambda day: stored[day.day])

    hours = [month.start + timedelta(hours=n) for n in range((month.end - month.start).days * 24)]
    lived = [hour for hour in hours if start <= hour < end]
    assert [hour for line in found for hour in hours if line.start <= hour < line.end] == lived
    by_hour = sum(at(prices[at(plans, hour)], hour).monthly(stored[hour.day]) for hour in lived) / len(hours)
    assert abs(sum(line.cost for line in found) - Decimal(by_hour)) <= Decimal("0.01") * len(found)
