import pytest

from controlplane.refusals import Refusal
from provisioning.domain.layout import MemberConfig, checked_layout


@pytest.mark.parametrize(
    ("fields", "seat"),
    [
        ({}, MemberConfig()),
        ({"hidden": True}, MemberConfig(priority=0, hidden=True)),
        ({"votes": 0}, MemberConfig(priority=0, votes=0)),
        ({"arbiterOnly": True}, MemberConfig(priority=0, arbiter=True)),
        ({"secondaryDelaySecs": 60}, MemberConfig(priority=0, votes=0, delay=60)),
    ],
)
def test_a_field_that_is_left_out_gets_the_value_that_the_others_allow(fields, seat):
    assert checked_layout([{}, fields])[1] == seat


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([], "1 to 12 members"),
        ([{}] * 8, "At most 7 members can vote"),
        ([{"priority": 0}], "No member could become primary"),
        ([{}, {"hidden": True, "priority": 1}], "Member 2: .* needs priority 0"),
        ([{}, {"secondaryDelaySecs": 5, "votes": 1}], "a delayed member needs votes 0"),
        ([{}, {"arbiterOnly": True, "votes": 0}], "needs votes 1"),
        ([{}, {"arbiterOnly": True}, {"arbiterOnly": True}], "one arbiter"),
    ],
)
def test_a_layout_that_cannot_work_is_refused_with_the_cause(members, cause):
    with pytest.raises(Refusal, match=cause):
        checked_layout(members)
