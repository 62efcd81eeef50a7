import random

import pytest

from provisioning.domain.estimates import (
    Entry,
    Estimate,
    Expected,
    Position,
    calibrated,
    gauged,
    outline_of,
    renewed,
    rounded,
)

ROLL = [
    Expected("check", 2),
    Expected("restart", 4, "a"),
    Expected("restart", 4, "b"),
    Expected("discovery", 5),
    Expected("step_down", 1),
    Expected("restart", 4, "c"),
]
LONG_TASK = Position(0.2, 0.7, None)


def timeline(*steps):
    """Each step is ("name member", start, end)."""
    return [Entry(n, *what.partition(" ")[::2], start, end) for n, (what, start, end) in enumerate(steps)]


def at(now, *steps, outline=ROLL, gauges=None, position=LONG_TASK, **last):
    return renewed(Estimate(outline=outline, **last), timeline(*steps), gauges or {}, position, now)


def gauge(share, seconds):
    return gauged(gauged(None, 0, 0), share, seconds)


def test_a_change_that_goes_as_forecast_counts_down():
    estimate = at(4, ("check", 0, 2), ("restart a", 2, None))
    assert (estimate.fraction, estimate.seconds_left, estimate.is_minimum) == (0.2, 16, False)


def test_a_slow_member_makes_the_others_slow_too():
    assert at(14, ("check", 0, 2), ("restart a", 2, 14)).seconds_left == 12 + 6 + 12


def test_members_count_in_any_order_and_a_step_that_was_not_needed_is_dropped():
    assert at(6, ("check", 0, 2), ("restart b", 2, 6)).seconds_left == 4 + 6 + 4
    steps = ("check", 0, 2), ("restart a", 2, 6), ("restart b", 6, 10), ("step_down a", 10, 11)
    assert at(11, *steps).seconds_left == 4


def test_a_postponed_restart_is_not_counted_twice():
    outline = [Expected("restart", 4, "a"), Expected("raise_fcv", 2), Expected("restart", 4, "a")]
    assert at(2, ("restart a", 0, 1), ("restart a", 1, None), outline=outline).seconds_left == 2 + 2 + 4


def test_restarts_side_by_side_count_once():
    outline = [
        Expected("restart", seconds, member) for member, seconds in zip("abcd", (4, 0, 4, 0), strict=True)
    ]
    assert at(8, ("restart a", 0, 7), ("restart b", 0, 8), outline=outline).seconds_left == 8


def test_neither_a_pause_nor_a_wait_for_a_person_is_taken_for_slowness():
    assert at(906, ("check", 0, 2), ("wait", 2, 902), ("restart a", 902, 906)).seconds_left == 14
    assert at(906, ("check", 0, 2), ("restart a", 2, 906), held=[1]).seconds_left == 14


def test_a_step_that_hangs_stops_the_bar_and_withdraws_the_estimate():
    late, hung = (at(now, ("check", 0, 2), ("restart a", 2, None)) for now in (12, 600))
    assert late.fraction == hung.fraction < 0.3
    assert (late.seconds_left, hung.seconds_left) == (pytest.approx(15), None)


def test_a_step_that_the_outline_lacks_makes_the_time_a_minimum():
    estimate = at(12, ("check", 0, 2), ("install", 2, None))
    assert (estimate.seconds_left, estimate.is_minimum) == (pytest.approx(19), True)


def test_a_long_wait_between_steps_makes_the_time_a_minimum():
    estimate = at(600, ("check", 0, 2), ("wait", 2, None))
    assert (estimate.seconds_left, estimate.is_minimum) == (18, True)


def test_measured_bytes_overrule_the_outline():
    outline = [Expected("store", 5), Expected("check", 5)]
    estimate = at(100, ("store", 0, None), outline=outline, gauges={0: gauge(0.25, 100)})
    assert (estimate.fraction, estimate.seconds_left) == (0.125, 305)


def test_without_an_outline_bytes_give_a_minimum_and_move_the_bar_within_their_task():
    estimate = at(10, ("fetch", 0, None), outline=[], gauges={0: gauge(0.5, 10)})
    assert (estimate.fraction, estimate.seconds_left, estimate.is_minimum) == (pytest.approx(0.4), 10, True)


def test_without_an_outline_only_short_tasks_are_guessed_from_those_before():
    steps = ("start", 0, 2), ("initiate", 2, 4), ("elect", 4, None)
    assert at(5, *steps, outline=[], position=Position(0.4, 0.6, 3)).seconds_left == 1 + 2 + 2
    assert at(5, *steps, outline=[]).seconds_left is None
    assert at(1, ("start", 0, None), outline=[], position=Position(0, 0.2, 5)).seconds_left is None


@pytest.mark.parametrize(("share", "seconds"), [(0.5, 1), (0, 60), (1, 60)])
def test_no_rate_comes_from_a_glance_a_standstill_or_a_count_that_is_through(share, seconds):
    assert gauge(share, seconds).seconds_left is None


def test_an_earlier_operation_sets_the_pace_without_its_install_and_its_waits():
    steps = (
        ("install", 0, 30),
        ("restart a", 30, 40),
        ("wait", 40, 99),
        ("restart b", 99, 109),
        ("follow", 109, 999),
    )
    earlier = outline_of(timeline(*steps), held=[4])
    assert earlier == [Expected("restart", 10)] * 2
    assert [step.seconds for step in calibrated(ROLL, earlier)] == [2, 10, 10, 5, 1, 10]


@pytest.mark.parametrize("outline", [ROLL, [], [Expected("check", 0)]])
def test_whatever_happens_the_bar_never_falls_or_fills(outline):
    chance = random.Random(1)
    for _ in range(30):
        estimate, steps = Estimate(outline=outline), []
        for now in range(0, 100, 5):
            what = chance.choice(
                ["check", "wait", "restart a", "restart b", "restart c", "step_down", "other"]
            )
            steps = [*((w, start, start + 5) for w, start, _ in steps), (what, now, None)]
            gauges = {len(steps) - 1: gauge(chance.random() * 1.2, 5)} if chance.random() < 0.5 else {}
            position = Position(*sorted((chance.random(), chance.random())), chance.choice([None, 1, 4]))
            last, estimate = estimate, renewed(estimate, timeline(*steps), gauges, position, now + 3)
            assert last.fraction <= estimate.fraction < 1
            assert (estimate.seconds_left or 0) >= 0


def test_a_time_left_is_rounded_to_what_can_be_known():
    assert [rounded(seconds) for seconds in (0.1, 7.4, 23, 94, 1000)] == [1, 7, 25, 90, 1020]
