import pytest

from controlplane.refusals import Refusal
from provisioning.domain.route import Hop, can_go_back, final_fcv, lost_downgrades, route

CATALOGUE = ["6.0.12", "6.0.16", "7.0.34", "8.0.23", "8.3.7"]


@pytest.mark.parametrize(
    ("current", "fcv", "target"),
    [
        ("7.0.34", "7.0", "8.0.23"),
        ("8.0.23", "7.0", "7.0.34"),
        ("6.0.12", "6.0", "6.0.16"),
        ("6.0.16", "6.0", "6.0.12"),
        ("8.0.23", "8.0", "8.3.7"),
        ("8.3.7", "8.0", "8.0.23"),
    ],
)
def test_a_binary_that_reads_the_data_is_one_hop_away_and_gives_nothing_up(current, fcv, target):
    hops = route(current, fcv, target, CATALOGUE)
    assert hops == [Hop(target)]
    assert (lost_downgrades(fcv, hops), final_fcv(fcv, hops)) == ([], fcv)


def test_several_series_are_crossed_on_the_newest_release_of_each():
    hops = route("6.0.12", "6.0", "8.3.7", [*CATALOGUE, "7.0.9"])
    assert hops == [Hop("7.0.34"), Hop("8.0.23", "7.0"), Hop("8.3.7", "8.0")]
    assert (lost_downgrades("6.0", hops), final_fcv("6.0", hops)) == (["6.0", "7.0"], "8.0")


def test_a_change_that_was_never_finalized_is_finalized_before_the_next():
    assert route("8.0.23", "7.0", "8.3.7", CATALOGUE) == [Hop("8.3.7", "8.0")]


@pytest.mark.parametrize(
    ("current", "fcv", "target"),
    [("8.0.23", "8.0", "7.0.34"), ("8.0.23", "7.0", "6.0.16"), ("8.3.7", "8.3", "8.0.23")],
)
def test_there_is_no_way_back_past_the_compatibility_version(current, fcv, target):
    with pytest.raises(Refusal, match=rf"compatibility version \(FCV\) {fcv}") as refusal:
        route(current, fcv, target, CATALOGUE)
    assert refusal.value.code == "no_way_back"
    assert not can_go_back(current, fcv, target)


def test_a_series_that_the_catalogue_lacks_is_named():
    with pytest.raises(Refusal, match=r"add the series that follows 6\.0"):
        route("6.0.16", "6.0", "8.0.23", ["6.0.16", "8.0.23"])


def test_going_back_is_offered_only_towards_an_older_version():
    assert can_go_back("8.0.23", "7.0", "7.0.34")
    assert not can_go_back("7.0.34", "7.0", "8.0.23")
    assert not can_go_back("7.0.34", "7.0", "")


EVERY_SERIES = ["6.0.16", "6.3.2", "7.0.34", "7.3.4", "8.0.23", "8.1.3", "8.2.9", "8.3.7", "9.0.9"]


@pytest.mark.parametrize(
    ("current", "fcv", "target", "expected"),
    [
        ("8.0.23", "8.0", "9.0.9", [Hop("9.0.9")]),
        ("8.3.7", "8.3", "9.0.9", [Hop("9.0.9")]),
        ("8.3.7", "8.0", "9.0.9", [Hop("9.0.9", "8.3")]),
        ("8.2.9", "8.2", "9.0.9", [Hop("8.3.7"), Hop("9.0.9", "8.3")]),
        ("8.2.9", "8.0", "9.0.9", [Hop("8.3.7", "8.2"), Hop("9.0.9", "8.3")]),
        ("8.2.9", "8.0", "8.3.7", [Hop("8.3.7", "8.2")]),
        ("8.0.23", "8.0", "8.2.9", [Hop("8.2.9")]),
        ("6.0.16", "6.0", "9.0.9", [Hop("7.0.34"), Hop("8.0.23", "7.0"), Hop("9.0.9", "8.0")]),
        ("9.0.9", "8.0", "8.0.23", [Hop("8.0.23")]),
        ("9.0.9", "8.3", "8.3.7", [Hop("8.3.7")]),
        ("8.3.7", "8.2", "8.2.9", [Hop("8.2.9")]),
        ("8.3.7", "8.0", "8.3.18", [Hop("8.3.18")]),
        ("7.3.4", "7.3", "8.0.23", [Hop("8.0.23")]),
    ],
)
def test_a_route_takes_the_manuals_paths(current, fcv, target, expected):
    assert route(current, fcv, target, EVERY_SERIES) == expected


@pytest.mark.parametrize(
    ("current", "fcv", "target", "cause"),
    [
        ("9.0.9", "8.0", "8.3.7", "downgrade only to 8.0"),
        ("8.3.7", "8.0", "8.2.9", "downgrade only to 8.0"),
        ("9.0.9", "8.3", "8.0.23", "Downgrade not possible"),
        ("8.0.23", "8.0", "8.1.3", "only on Atlas"),
        ("7.0.34", "7.0", "7.3.4", "only on Atlas"),
    ],
)
def test_a_path_that_the_manual_lacks_is_refused(current, fcv, target, cause):
    with pytest.raises(Refusal, match=cause):
        route(current, fcv, target, EVERY_SERIES)
    assert not can_go_back(current, fcv, target)


def test_a_rapid_release_is_no_stepping_stone():
    with pytest.raises(Refusal, match=r"add the series that follows 7\.0"):
        route("7.0.34", "7.0", "8.3.7", ["7.3.4", "8.3.7"])
