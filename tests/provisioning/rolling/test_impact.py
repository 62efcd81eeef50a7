from provisioning.rolling.rules.impact import Watch, impact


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
