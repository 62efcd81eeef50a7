import pytest

from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberRole
from provisioning.domain.roll import Blocked, Finished
from provisioning.membership.rules.reconfig import SYNCING_CONFIG, Reconfigure, Vacate, next_change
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
)


@pytest.mark.parametrize(
    ("seen", "address", "wanted", "expected"),
    [
        (healthy(), "b", VOTER, Finished()),
        (but(healthy(), "c", is_in_config=False), "c", None, Finished()),
        (but(healthy(), "c", is_in_config=False), "c", VOTER, Reconfigure(SYNCING_CONFIG)),
        (but(healthy(VOTER, VOTER, ARBITER), "c", is_in_config=False), "c", ARBITER, Reconfigure(ARBITER)),
        (healthy(VOTER, ARBITER, SYNCING_CONFIG), "c", PREFERRED, Reconfigure(PASSIVE)),
        (healthy(VOTER, ARBITER, PASSIVE), "c", PREFERRED, Reconfigure(PREFERRED)),
        (but(healthy(VOTER, SYNCING_CONFIG), "b", lag=3), "b", VOTER, Blocked("b is 3 s behind")),
        (
            but(healthy(VOTER, SYNCING_CONFIG), "b", role=MemberRole.STARTING),
            "b",
            VOTER,
            Blocked("b is starting"),
        ),
        (healthy(VOTER, DELAYED), "b", VOTER, Reconfigure(SYNCING_CONFIG)),
        (healthy(), "a", None, Vacate()),
        (healthy(), "a", PASSIVE, Vacate()),
        (healthy(PREFERRED, VOTER, VOTER), "a", None, Reconfigure(VOTER)),
        (healthy(VOTER, PASSIVE), "a", None, Blocked("no other member can become primary")),
        (down(healthy(), "c"), "c", None, Reconfigure(None)),
        (healthy(primary=""), "c", None, Blocked("there is no primary")),
    ],
)
def test_the_next_change(seen, address, wanted, expected):
    assert next_change(seen, address, wanted) == expected


def test_a_voter_that_dies_midway_holds_up_the_removal_of_another():
    assert "1 of 2 votes would be up" in next_change(down(healthy(), "c"), "b", None).reason


def test_an_undo_gives_the_vote_back_to_a_member_that_is_behind():
    seen = but(healthy(VOTER, VOTER, SYNCING_CONFIG), "c", role=MemberRole.RECOVERING)
    assert next_change(seen, "c", PASSIVE, restoring=True) == Reconfigure(PASSIVE)


@pytest.mark.parametrize(
    ("seat", "fields", "expected"),
    [
        (PREFERRED, {"hidden": True}, MemberConfig(priority=0, hidden=True)),
        (PREFERRED, {"votes": 0}, NON_VOTER),
        (PREFERRED, {"secondaryDelaySecs": 60}, MemberConfig(priority=0, votes=0, delay=60)),
        (DELAYED, {"secondaryDelaySecs": 0}, SYNCING_CONFIG),
        (SYNCING_CONFIG, {"hidden": False, "votes": 1}, PASSIVE),
        (PASSIVE, {"priority": 2}, PREFERRED),
    ],
)
def test_a_field_that_is_left_out_stays_unless_it_is_ruled_out(seat, fields, expected):
    assert seat.changed(fields) == expected
