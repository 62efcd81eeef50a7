import pytest

from tests.faults.campaign import campaign


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 3])
def test_a_short_fault_campaign_loses_no_write_and_never_stops_two_members(count):
    rolls = list(campaign(seed=1, rolls=count))
    assert sum(len(roll.faults) for roll in rolls) >= count
    assert not [str(roll) for roll in rolls if roll.violations]
