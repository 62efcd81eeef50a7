import pytest

from provisioning.domain import checks
from provisioning.domain.observation import OplogWindow
from provisioning.domain.route import Hop
from tests.support.observations import (
    ARBITER,
    DELAYED,
    NON_VOTER,
    PASSIVE,
    VOTER,
    but,
    down,
    healthy,
    standalone,
)


def not_passed(seen):
    return {check.name: check for check in checks.live_checks(seen) if check.result != "passed"}


def test_a_healthy_set_passes_everything():
    assert not_passed(healthy()) == {}


@pytest.mark.parametrize(
    ("seen", "name", "cure"),
    [
        (down(healthy(), "c"), "health", "restart the database"),
        (healthy(primary=""), "health", "there is no primary"),
        (healthy(strangers=("z",)), "health", "z is in the replica set but not managed"),
        (but(healthy(), "b", lag=31), "lag", "Let it catch up"),
        (healthy(oplog=OplogWindow(100, 110)), "oplog_window", "enlarge the oplog"),
        (
            healthy(VOTER, VOTER, VOTER, DELAYED, oplog=OplogWindow(3700, 3700)),
            "oplog_window",
            "may need 62 min",
        ),
        (but(healthy(), "a", fcv_target="8.0"), "fcv", "Finalize to finish it"),
        (down(healthy(VOTER, VOTER, VOTER, NON_VOTER, NON_VOTER), "c"), "majority", "Only 2 of 3 votes"),
    ],
)
def test_a_failure_says_how_to_mend_it(seen, name, cure):
    check = not_passed(seen)[name]
    assert check.result == "failed"
    assert cure in check.detail


def test_a_member_without_a_vote_does_not_count_towards_the_majority_when_it_is_down():
    assert "majority" not in not_passed(down(healthy(VOTER, VOTER, VOTER, NON_VOTER), "d"))


@pytest.mark.parametrize(
    ("seen", "pause"),
    [
        (standalone(), "There is one server"),
        (healthy(VOTER), "There is one server"),
        (healthy(VOTER, VOTER), "With two voters"),
        (healthy(VOTER, VOTER, NON_VOTER), "With two voters"),
        (healthy(VOTER, VOTER, ARBITER), "An arbiter does not acknowledge writes"),
        (healthy(VOTER, VOTER, VOTER, ARBITER), "An arbiter does not acknowledge writes"),
        (healthy(VOTER, PASSIVE, PASSIVE), "Only one member can be primary"),
    ],
)
def test_a_layout_that_pauses_writes_is_warned_and_goes_ahead(seen, pause):
    found = not_passed(seen)
    assert pause in found["write_pause"].detail
    assert {check.result for check in found.values()} == {"warning"}


def test_the_cure_for_a_pause_is_one_that_the_layout_lacks():
    assert "no arbiter" in not_passed(healthy(VOTER, VOTER, VOTER, ARBITER))["write_pause"].detail
    assert "a priority above 0" in not_passed(healthy(VOTER, PASSIVE, PASSIVE))["write_pause"].detail


def test_lag_that_would_hold_the_roll_is_warned_of():
    seen = healthy(VOTER, VOTER, VOTER, NON_VOTER)
    assert not_passed(but(seen, "b", lag=5))["lag"].result == "warning"
    assert not_passed(but(seen, "d", lag=5)) == {}


def test_four_data_members_and_an_arbiter_do_not_pause():
    assert not_passed(healthy(VOTER, VOTER, VOTER, VOTER, ARBITER)) == {}


def test_a_member_that_still_has_the_old_compatibility_version_is_waited_for():
    check = not_passed(but(healthy(VOTER, VOTER, VOTER, DELAYED), "d", fcv="6.0"))["fcv"]
    assert (check.result, "has not reached d" in check.detail) == ("warning", True)


def test_a_short_but_sufficient_oplog_is_a_warning():
    assert not_passed(healthy(oplog=OplogWindow(900, 10)))["oplog_window"].result == "warning"
    assert not_passed(healthy(oplog=OplogWindow(7200, 7200))) == {}


def test_a_bulk_load_that_is_over_does_not_refuse_a_change():
    assert not_passed(healthy(oplog=OplogWindow(20, 90_000)))["oplog_window"].result == "warning"


def test_a_path_that_raises_the_compatibility_version_needs_consent_and_names_what_is_lost():
    hops = [Hop("7.0.34"), Hop("8.0.23", "7.0"), Hop("8.3.7", "8.0")]
    refused, accepted = (checks.path("6.0.16", "6.0", hops, consent) for consent in (False, True))
    assert (refused.result, accepted.result) == ("failed", "warning")
    assert "accept_irreversible" in refused.detail
    assert "you cannot return to 6.0 or 7.0" in accepted.detail


def test_too_little_disk_says_how_much_is_needed():
    assert checks.disk(1024, 1024).result == "passed"
    assert "900 MB are free and a restart needs 1,024" in checks.disk(900, 1024).detail


def test_an_index_build_is_a_warning_to_a_roll_which_can_wait_for_it():
    seen = healthy(index_builds=("shop.orders",))
    assert checks.first_failure(checks.live_checks(seen)) is None
    assert (checks.index_builds(seen).result, "shop.orders" in checks.index_builds(seen).detail) == (
        "warning",
        True,
    )
