from dataclasses import replace

import pytest

from provisioning.backups.rules.source import blocks_writes, layout_blocks_writes, source_of
from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberRole, MemberView, Observation

HIDDEN, ARBITER, DELAYED = {"hidden": True}, {"arbiterOnly": True}, {"hidden": True, "secondaryDelaySecs": 60}


def healthy(*others):
    seats = [MemberConfig.from_mongo(fields) for fields in others]
    roles = [MemberRole.ARBITER if seat.arbiter else MemberRole.SECONDARY for seat in seats]
    followers = [
        MemberView(str(n), role, seat) for n, (role, seat) in enumerate(zip(roles, seats, strict=True), 1)
    ]
    return Observation((MemberView("0", MemberRole.PRIMARY, writable=True), *followers))


def with_member(seen, address, **changes):
    return Observation(tuple(replace(m, **changes) if m.address == address else m for m in seen.members))


@pytest.mark.parametrize(
    ("others", "source", "pauses"),
    [
        ([], "0", True),
        ([DELAYED], "0", True),
        ([{}], "1", True),
        ([ARBITER, {}], "2", True),
        ([{}, {}], "1", False),
        ([{"priority": 2}, {}], "2", False),
        ([{}, DELAYED, HIDDEN], "3", False),
        ([HIDDEN, ARBITER, {"votes": 0}], "3", False),
    ],
)
def test_the_member_that_is_missed_least_is_copied(others, source, pauses):
    seen = healthy(*others)
    assert source_of(seen).address == source
    assert blocks_writes(seen, seen[source]) == layout_blocks_writes([m.conf for m in seen.members]) == pauses


def test_a_secondary_that_is_behind_is_passed_over_and_never_for_the_primary():
    one_behind = with_member(healthy(HIDDEN, {}), "1", lag=100)
    assert source_of(one_behind).address == "2"
    assert source_of(with_member(one_behind, "2", role=MemberRole.DOWN)) is None


@pytest.mark.parametrize("trouble", [{"role": MemberRole.DOWN}, {"lag": 100}])
def test_with_one_of_three_in_trouble_a_lock_holds_up_writes(trouble):
    seen = with_member(healthy({}, {}), "1", **trouble)
    assert blocks_writes(seen, source_of(seen))
