from dataclasses import replace

import pytest

from controlplane.refusals import Refusal
from provisioning.domain.checks import Result, first_failure
from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import Footprint, MemberRole, OplogWindow
from provisioning.membership.rules.checks import (
    Disk,
    adding,
    changing,
    converting,
    removing,
    resizing,
    resyncing,
)
from provisioning.membership.rules.reconfig import must_resync_in_place
from tests.support.observations import (
    ARBITER,
    DELAYED,
    NON_VOTER,
    PASSIVE,
    PREFERRED,
    VOTER,
    but,
    down,
    healthy,
    standalone,
)

# 4,000 MB can be used. The oplog is full, and holds two hours.
DISK = Disk(Footprint(2500, 5000, oplog_limit_mb=4000, oplog_used_mb=4000, oplog_seconds=7200), 1000)
ROOMY, CRAMPED = Disk(Footprint(10, 50_000), 1000), Disk(Footprint(2500, 3000), 1000)
WITH_ARBITER, WITH_DELAYED = healthy(VOTER, VOTER, ARBITER), healthy(VOTER, VOTER, VOTER, DELAYED)


def stale(seen, addresses):
    return but(seen, addresses, role=MemberRole.RECOVERING, is_too_stale=True)


@pytest.mark.parametrize(
    ("found", "name", "words"),
    [
        (removing(down(healthy(), "c"), "b"), "majority", "1 of 2 votes would be up, because of c"),
        (removing(but(healthy(), "c", role_seen_by_set=MemberRole.DOWN), "b"), "majority", "1 of 2"),
        (removing(down(healthy(), "bc"), "c"), "majority", "1 of 3 votes are up"),
        (removing(stale(healthy(), "c"), "b"), "majority", "w:majority would stall"),
        (removing(stale(WITH_ARBITER, "b"), "a"), "good_copy", "a may hold the last good copy"),
        (removing(but(healthy(), "bc", lag=600), "a"), "good_copy", "last good copy"),
        (removing(down(healthy(*[VOTER] * 5), "e"), "a"), "step_down", "e does not answer"),
        (removing(healthy(strangers=("x",)), "b"), "primary", "x, which is not managed by Changeover"),
        (changing(down(healthy(), "c"), "b", NON_VOTER), "majority", "1 of 2"),
        (changing(down(healthy(VOTER, NON_VOTER), "b"), "b", VOTER), "member", "b does not answer"),
        (changing(healthy(index_builds=("app.c",)), "a", PASSIVE), "index_builds", "app.c"),
        (adding(down(healthy(), "c"), ARBITER, DISK), "majority", "would have to wait for c"),
        (adding(healthy(primary=""), VOTER, DISK), "primary", "never forces a reconfiguration"),
        (adding(healthy(), VOTER, CRAMPED), "disk", "needs 2,800"),
        (converting(standalone(), [VOTER] * 3, DISK), "disk", "needs 5,600"),
        (resyncing(healthy(), "a"), "member", "is the primary"),
        (
            resyncing(down(healthy(VOTER, VOTER, ARBITER, DELAYED, primary=""), "a"), "b"),
            "good_copy",
            "b may",
        ),
        (resyncing(down(healthy(), "c"), "b"), "majority", "w:majority would stall"),
        (removing(replace(stale(WITH_ARBITER, "b"), has_confirmed_in_term=False), "b"), "primary", "resync"),
        (resizing(healthy(), 5400, DISK), "disk", "need 4,200"),
        (resizing(down(healthy(), "c"), 4100, DISK), "health", "oplog of c"),
        (resizing(WITH_DELAYED, 2000, DISK), "oplog_size", "too little for d"),
    ],
)
def test_what_is_unsafe_now_fails_a_check(found, name, words):
    failure = first_failure(found)
    assert (failure.name, bool(failure.title)) == (name, True)
    assert words in failure.detail


@pytest.mark.parametrize(
    ("found", "warnings"),
    [
        (removing(down(healthy(), "c"), "c"), {"votes"}),
        (removing(down(WITH_ARBITER, "b"), "b"), {"votes"}),
        (removing(WITH_ARBITER, "c"), {"votes", "write_concern"}),
        (removing(healthy(*[VOTER] * 4), "a"), {"step_down"}),
        (changing(healthy(), "b", PREFERRED), {"step_down"}),
        (changing(down(healthy(), "c"), "c", PASSIVE), set()),
        (adding(healthy(VOTER, VOTER), ARBITER, CRAMPED), {"write_concern"}),
        (adding(healthy(*[VOTER] * 4), ARBITER, DISK), set()),
        (adding(down(healthy(), "c"), VOTER, DISK), {"votes"}),
        (adding(healthy(oplog=OplogWindow(600, 600)), DELAYED, DISK), {"oplog_window"}),
        (converting(standalone(), [VOTER] * 3, ROOMY), {"pause", "connection_string"}),
        (resyncing(stale(healthy(), "c"), "c"), set()),
        (resyncing(stale(healthy(VOTER, VOTER), "b"), "b"), set()),
        (resyncing(down(WITH_ARBITER, "b"), "b"), set()),
        (resizing(WITH_ARBITER, 6000, DISK), set()),
        (resizing(stale(healthy(), "c"), 4100, DISK), set()),
        (resizing(healthy(), 2000, DISK), {"oplog_size"}),
    ],
)
def test_what_is_safe_is_accepted_with_its_warnings(found, warnings):
    assert first_failure(found) is None
    assert {check.name for check in found if check.result == Result.WARNING and check.title} == warnings


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda: removing(healthy(VOTER), "a"), "only copy"),
        (lambda: removing(healthy(VOTER, ARBITER), "a"), "only copy"),
        (lambda: removing(healthy(VOTER, PASSIVE), "a"), "No member could become primary"),
        (lambda: changing(healthy(VOTER, DELAYED), "a", PASSIVE), "No member could become primary"),
        (lambda: changing(healthy(), "b", MemberConfig(hidden=True)), "needs priority 0"),
        (lambda: changing(healthy(), "b", MemberConfig(priority=float("nan"))), "from 0 to 1000"),
        (lambda: adding(WITH_ARBITER, ARBITER, DISK), "one arbiter"),
        (lambda: adding(healthy(*[VOTER] * 7), VOTER, DISK), "At most 7"),
        (lambda: adding(healthy(VOTER, *[NON_VOTER] * 11), NON_VOTER, DISK), "1 to 12 members"),
        (lambda: resyncing(WITH_ARBITER, "c"), "no data"),
        (lambda: resizing(healthy(), 989, DISK), "990 MB"),
    ],
)
def test_what_can_never_work_is_refused(ask, words):
    with pytest.raises(Refusal, match=words):
        ask()


@pytest.mark.parametrize(
    ("seen", "in_place"),
    [
        (stale(healthy(), "b"), False),
        (stale(WITH_ARBITER, "b"), False),
        (replace(stale(WITH_ARBITER, "b"), has_confirmed_in_term=False), True),
        (stale(healthy(), "bc"), True),
        (down(stale(healthy(), "b"), "c"), True),
    ],
)
def test_a_stale_member_keeps_its_vote_only_if_the_set_would_take_no_new_configuration(seen, in_place):
    assert (first_failure(resyncing(seen, "b")), must_resync_in_place(seen, seen["b"])) == (None, in_place)
