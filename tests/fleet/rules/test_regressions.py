import random

import pytest

from fleet.rules.regressions import Traffic, errors, latencies

FIND, REPORT, INSERT = "queries shop.orders", "commands shop.sales", "insert shop.orders"


def traffic(*parts, failed=0):
    timings = {key: (count, int(count * ms * 1000)) for key, count, ms in parts}
    return Traffic(timings, sum(count for count, _ in timings.values()), failed)


def finds(ms, count=100, failed=0):
    return traffic((FIND, count, ms), failed=failed)


BEFORE = traffic((FIND, 100_000, 1), (REPORT, 100, 500), (INSERT, 5000, 2), failed=10)


def is_slower(*intervals):
    (figure,) = latencies(BEFORE, intervals)
    return figure.is_worse


def test_a_lasting_slowdown_names_its_collection_and_leaves_the_writes_out_of_it():
    reads, writes = latencies(BEFORE, [traffic((FIND, 100, 12), (REPORT, 1, 510), (INSERT, 50, 2))] * 5)
    assert (reads.is_worse, writes.is_worse, writes.before, writes.after) == (True, False, 2, 2)
    assert reads.detail == "Queries on shop.orders take 12.0 ms, and took 1.0 ms before."


@pytest.mark.parametrize(
    "milliseconds",
    [(90, 40, 20, 9, 1), (1, 1, 1, 1, 900), (1, 50, 1, 1, 50), (4, 4, 4, 4, 4), (50, 50)],
    ids=["cold cache", "one large query", "two bursts", "a busy host", "too few intervals"],
)
def test_what_is_no_regression(milliseconds):
    assert not is_slower(*map(finds, milliseconds))


def test_more_of_an_operation_that_was_always_slow_is_no_regression():
    assert not is_slower(*[traffic((FIND, 10, 1), (REPORT, 90, 500))] * 5)


def test_too_little_traffic_on_either_side_gives_no_figure():
    assert (
        latencies(BEFORE, [finds(500, count=10)] * 5) == latencies(finds(1, count=50), [finds(500)] * 5) == []
    )
    assert latencies(BEFORE, []) == latencies(BEFORE, [traffic(("queries shop.new", 900, 50))] * 5) == []
    assert errors(BEFORE, [finds(1, count=3, failed=3)] * 3) is None
    assert errors(finds(1, count=50), [finds(1, failed=100)] * 3) is None


def test_errors_count_only_if_they_last_and_are_new():
    assert errors(BEFORE, [finds(1), *[finds(1, failed=20)] * 3]).detail == (
        "20.0% of commands fail, and 0.0% did before."
    )
    assert not errors(BEFORE, [finds(1), finds(1, failed=90), finds(1, failed=90), finds(1)]).is_worse
    assert not errors(finds(1, 1000, failed=150), [finds(1, failed=20)] * 5).is_worse


def test_commands_that_fail_before_they_reach_a_collection_are_a_regression():
    assert errors(BEFORE, [Traffic({}, 40, 40)] * 3).is_worse


def test_a_dropped_collections_counters_do_not_go_negative():
    assert finds(1, count=5).since(finds(1, count=500)).timings == {}


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_never_a_regression_and_a_tenfold_slowdown_always_is(seed):
    dice = random.Random(seed)
    for _ in range(200):
        usual = dice.choice([2, 5, 50])
        before = finds(usual, 10_000)
        noise = [(usual * dice.lognormvariate(0, 0.25), dice.randint(30, 300)) for _ in range(5)]
        assert not latencies(before, [finds(ms, count) for ms, count in noise])[0].is_worse
        assert latencies(before, [finds(10 * ms, count) for ms, count in noise])[0].is_worse
