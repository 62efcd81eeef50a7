import pytest

from tests.faults.campaign import campaign


@pytest.mark.real
def test_a_short_fault_campaign_loses_no_write_and_never_stops_two_members():
    rolls = list(campaign(seed=1, rolls=3))
    assert sum(len(roll.faults) for roll in rolls) >= 3
    assert not [str(roll) for roll in rolls if roll.violations]
