import pytest

from provisioning.domain.observation import MemberRole, lag_behind
from provisioning.domain.roll import Blocked, Finished, Goal, Restart, Stepdown, next_move
from provisioning.domain.spec import Spec
from tests.support.observations import (
    ARBITER,
    DELAYED,
    NEW,
    NON_VOTER,
    OLD,
    PASSIVE,
    PREFERRED,
    VOTER,
    but,
    down,
    healthy,
    standalone,
    upgraded,
)

FORWARD, BACK = Goal(NEW), Goal(OLD, repairing=True)


def test_secondaries_go_first_and_the_primary_hands_over_to_the_first_of_them():
    seen = healthy(primary="b")
    assert next_move(seen, FORWARD) == Restart("a")
    assert next_move(upgraded(seen, "a"), FORWARD) == Restart("c")
    assert next_move(upgraded(seen, "ac"), FORWARD) == Stepdown("b", "a")
    assert next_move(upgraded(healthy(), "ac"), FORWARD) == Restart("b")
    assert next_move(upgraded(healthy(), "abc"), FORWARD) == Finished()


def test_a_standalone_is_just_restarted():
    assert next_move(standalone(), FORWARD) == Restart("a")


def test_the_only_member_that_can_be_primary_is_restarted_without_a_stepdown():
    assert next_move(upgraded(healthy(VOTER, PASSIVE, ARBITER), "bc"), FORWARD) == Restart("a")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"role": MemberRole.STARTING}, "b is starting"),
        ({"role": MemberRole.RECOVERING}, "b is recovering"),
        ({"lag": 40}, "b is 40 s behind"),
        ({"role_seen_by_set": MemberRole.DOWN}, "the primary does not see b as secondary"),
    ],
)
def test_a_member_that_answers_but_is_not_a_caught_up_secondary_holds_the_next(changes, reason):
    assert next_move(but(upgraded(healthy(), "b"), "b", **changes), FORWARD) == Blocked(reason)


def test_a_primary_that_takes_no_writes_yet_holds_the_restart_of_the_old_one():
    seen = but(upgraded(healthy(primary="b"), "bc"), "b", writable=False)
    assert next_move(seen, FORWARD) == Blocked("b does not accept writes yet")


def test_two_members_that_both_call_themselves_primary_hold_everything():
    seen = but(healthy(), "b", role=MemberRole.PRIMARY, writable=True)
    assert next_move(seen, FORWARD) == Blocked("there is no primary")


def test_no_voter_is_restarted_while_one_of_three_is_down_however_many_others_run():
    seen = down(healthy(VOTER, VOTER, VOTER, NON_VOTER, NON_VOTER), "c")
    assert next_move(seen, FORWARD) == Blocked("c does not answer")


def test_a_delayed_member_is_caught_up_when_it_trails_by_its_delay():
    seen = but(healthy(VOTER, VOTER, VOTER, DELAYED), "d", lag=lag_behind(10_000, 10_000 - 3605, 3600))
    assert seen["d"].lag == 5
    assert next_move(seen, FORWARD) == Restart("b")


def test_only_a_voter_that_is_a_few_seconds_behind_holds_the_roll():
    seen = healthy(VOTER, VOTER, VOTER, NON_VOTER)
    assert next_move(but(seen, "d", lag=5), FORWARD) == Restart("b")
    assert next_move(but(seen, "c", lag=5), FORWARD) == Blocked("c is 5 s behind")


def test_a_change_has_not_succeeded_while_a_member_is_down_on_the_new_version():
    assert next_move(down(upgraded(healthy(), "abc"), "b"), FORWARD) == Blocked("b does not answer")


def test_a_preferred_primary_is_restarted_last_and_takes_over_again():
    seats = (PREFERRED, VOTER, VOTER)
    assert next_move(upgraded(healthy(*seats), "bc"), FORWARD) == Stepdown("a", "b")
    assert next_move(upgraded(healthy(*seats, primary="b"), "abc"), FORWARD) == Stepdown("b", "a")


def test_a_rollback_first_mends_the_member_that_the_roll_stopped():
    seen = down(down(upgraded(healthy(), "bc"), "b"), "c", stopped_by_us=True)
    assert next_move(seen, BACK) == Restart("c")


def test_a_rollback_leaves_alone_a_member_that_only_the_control_plane_cannot_reach():
    seen = down(upgraded(healthy(), "b"), "b", role_seen_by_set=MemberRole.SECONDARY)
    assert next_move(seen, BACK) == Blocked("b does not answer")


def test_a_rollback_does_not_touch_members_that_were_never_changed():
    assert next_move(down(healthy(), "c"), BACK) == Finished()


def test_a_plain_restart_is_a_roll_to_the_next_generation():
    assert next_move(healthy(), Goal(Spec(OLD.version, generation=1))) == Restart("b")


def test_a_stepdown_is_a_roll_that_only_vacates_the_primary():
    assert next_move(healthy(), Goal(OLD, vacate="a")) == Stepdown("a", "b")
    assert next_move(healthy(primary="c"), Goal(OLD, vacate="a")) == Finished()


def test_a_member_that_crashes_behind_a_changed_primary_is_brought_forward():
    goal = Goal(NEW, crashed=frozenset("c"))
    assert next_move(down(upgraded(healthy(), "ab"), "c"), goal) == Restart("c")
    assert next_move(down(upgraded(healthy(), "ab"), "c"), FORWARD) == Blocked("c does not answer")
    assert next_move(down(upgraded(healthy(), "b"), "c"), goal) == Blocked("c does not answer")
