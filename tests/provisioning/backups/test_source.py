from dataclasses import replace

import pytest

from provisioning.backups.rules.source import source_of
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
    ("others", "source"),
    [
        ([], "0"),
        ([DELAYED], "0"),
        ([{}], "1"),
        ([ARBITER, {}], "2"),
        ([{"priority": 2}, {}], "2"),
        ([{}, DELAYED, HIDDEN], "3"),
        ([HIDDEN, ARBITER, {"votes": 0}], "1"),
    ],
)
def test_the_member_that_is_missed_least_is_read(others, source):
    assert source_of(healthy(*others)).address == source


def test_a_secondary_that_is_behind_is_passed_over_and_the_primary_comes_last():
    one_behind = with_member(healthy(HIDDEN, {}), "1", lag=100)
    assert source_of(one_behind).address == "2"
    assert source_of(with_member(one_behind, "2", role=MemberRole.DOWN)).address == "0"
    assert source_of(one_behind, out_of_reach={"0", "2"}) is None


@pytest.mark.parametrize(
    ("others", "previous", "source"), [([{}, {}], "2", "2"), ([{}, {}], "0", "1"), ([HIDDEN, {}], "2", "1")]
)
def test_it_stays_with_the_last_backups_member_unless_that_leads_or_another_is_hidden(
    others, previous, source
):
    assert source_of(healthy(*others), previous=previous).address == source
