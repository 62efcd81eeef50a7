import re
from datetime import UTC, datetime

import pytest

from provisioning.rolling.rules.impact import Watch, impact
from provisioning.rolling.rules.latency import MOST_BUCKETS, WorstLatencies, worst
from tests.support.rows.databases import make_database, make_operation
from tests.support.rows.pages import url, words


def test_several_runs_of_the_canary_add_up_and_the_time_between_them_is_not_covered():
    watches = [Watch(99, 104, 200, 0.05, 0, []), Watch(110, 121, 400, 0.4, 2, ["NotPrimaryError"])]
    assert impact(watches, 100, 120, 1, {"a": 2.345}) == {
        "longest_write_gap_seconds": 0.4,
        "writes": 600,
        "errors": 2,
        "error_samples": ["NotPrimaryError"],
        "elections": 1,
        "covered_seconds": 14,
        "uncovered_seconds": 6,
        "members": [{"address": "a", "seconds": 2.35}],
    }


def test_without_a_canary_nothing_is_claimed():
    report = impact([], 100, 120, None, {})
    assert (report["longest_write_gap_seconds"], report["errors"], report["elections"]) == (None, None, None)
    assert report["uncovered_seconds"] == 20


@pytest.mark.parametrize("seconds", [3, 60, 20_000])
def test_the_series_is_bounded_and_keeps_a_stall_where_it_was(seconds):
    series, stall = WorstLatencies(), seconds / 2
    for number in range(1000):
        series.add(seconds * number / 1000, seconds * number / 1000 + 0.002)
    series.add(stall, stall + 0.9)
    assert 60 <= len(series.worst_ms) <= MOST_BUCKETS
    slow = [n * series.bucket_seconds for n, ms in enumerate(series.worst_ms) if ms != 2]
    assert worst(series.worst_ms) == 900
    assert slow[0] <= stall
    assert stall + 0.89 <= slow[-1] + series.bucket_seconds
    assert slow[-1] - slow[0] <= 0.9 + series.bucket_seconds


def test_a_pause_is_a_gap_in_the_series():
    watches = [Watch(100, 102, 9, 0, 0, [], 0.5, [1, 7, 2, 2]), Watch(104, 106, 9, 0, 0, [], 1, [80, 3])]
    assert impact(watches, 100, 106, 1, {})["latency"] == {
        "began_at": 100,
        "bucket_seconds": 1,
        "worst_ms": [7, 2, None, None, 80, 3],
    }


def test_the_page_draws_the_series_with_its_steps_and_an_old_report_still_shows(team, viewer, browse_as):
    report = impact([Watch(100, 104, 9, 0.09, 0, [], 1, [3, None, 85, 4])], 100, 104, 1, {})
    database = make_database(team)
    operation = make_operation(database, state="succeeded", impact=report)
    for title, *times in [("Check", 90, 99), ("Restart <a>", 100, 102), ("Step down", 102, 103)]:
        began, ended = (datetime.fromtimestamp(at, UTC) for at in times)
        operation.steps.create(title=title, state="done", started_at=began, finished_at=ended)
    page = browse_as(viewer).get(url("operation", operation))
    assert 'd="M0 100V97.0h1V100M2 100V15.0h1V96.0h1V100"' in page.text
    assert re.findall(r'class="step" x1="([\d.]+)%"', page.text) == ["0.0", "50.0"]
    assert "1. Restart &lt;a&gt;" in page.text
    assert "0.0 s 3 ms 2. Step down 2.0 s 85 ms" in words(page, "impact")

    del report["latency"]
    page = browse_as(viewer).get(url("operation", make_operation(database, state="succeeded", impact=report)))
    assert "Longest write gap 90 ms" in words(page, "impact")
    assert 'id="latency"' not in page.text
