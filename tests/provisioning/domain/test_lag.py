import random

import pytest

from provisioning.domain import lag
from provisioning.domain.roll import Blocked, Goal, Restart, Stepdown, next_move
from tests.support.observations import NEW, but, healthy, upgraded


def trends(lag_at, seconds=120):
    """Reads twice a second, as long as the member is over 2 s behind."""
    watch = None
    for tick in range(2 * seconds):
        if (behind := lag_at(tick / 2)) > 2:
            trend = lag.follow(watch, behind, 1000 + tick / 2)
            watch = trend.watch
            yield trend


def usual(lag_at):
    return next((trend.usual_lag for trend in trends(lag_at) if trend.usual_lag), None)


@pytest.mark.parametrize("seed", range(20))
def test_a_member_that_keeps_pace_gets_a_usual_lag_a_little_above_its_worst(seed):
    dice = random.Random(seed)
    level = dice.uniform(4, 25)
    assert level < usual(lambda at: level + dice.uniform(-1.5, 1.5)) <= level + 3.5


def test_so_does_one_that_applies_in_bursts():
    assert 8 <= usual(lambda at: 1 + at % 7) <= 10


@pytest.mark.parametrize(
    "lag_at", [lambda at: 3 + at, lambda at: 10 + (at >= 20) * (at // 10 * 10)], ids=["busy", "idle"]
)
def test_a_stuck_member_is_neither_steady_nor_catching_up(lag_at):
    assert not any(trend.usual_lag or trend.is_catching_up for trend in trends(lag_at))


def test_a_member_beyond_the_limit_is_never_taken_as_steady():
    assert usual(lambda at: 31) is None


def test_a_slow_catch_up_keeps_counting_as_progress():
    progress = [trend.is_catching_up for trend in trends(lambda at: 400 - at / 20, 600)]
    assert all(any(progress[start : start + 60]) for start in range(0, len(progress), 60))


def test_so_does_one_that_first_lost_ground():
    peak = 120
    found = list(trends(lambda at: 8 + 0.8 * min(at, peak) - 0.3 * max(at - peak, 0), 400))
    assert not any(trend.is_catching_up for trend in found[: 2 * peak])
    assert all(any(t.is_catching_up for t in found[start : start + 60]) for start in range(320, 800, 60))


def test_one_that_swings_far_behind_stops_counting_as_progress():
    found = list(trends(lambda at: 80 - at % 40, 400))
    assert not any(trend.is_catching_up or trend.usual_lag for trend in found[80:])


def test_the_roll_goes_on_past_a_usual_lag_and_hands_over_to_the_member_without_one():
    seen = but(healthy(), "b", lag=6)
    assert next_move(seen, Goal(NEW)) == Blocked("b is 6 s behind")
    seen = seen.with_usual_lags({"b": 8})
    assert next_move(seen, Goal(NEW)) == Restart("c")
    assert next_move(upgraded(seen, "bc"), Goal(NEW)) == Stepdown("a", "c")
    assert next_move(but(seen, "b", lag=9), Goal(NEW)) == Blocked("b is 9 s behind")
