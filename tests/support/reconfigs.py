"""A model of how a replica set takes a new configuration."""

from provisioning.domain.layout import layout_fault
from provisioning.domain.observation import MemberRole
from provisioning.membership.rules.reconfig import SYNCING_CONFIG, Vacate
from tests.support.observations import but


def voters(seen):
    return [member for member in seen.members if member.is_in_config and member.conf.votes]


def has_majority(seen):
    return sum(member.role != "down" for member in voters(seen)) > len(voters(seen)) / 2


def confirms_majority_writes(seen):
    holders = [member for member in voters(seen) if not member.conf.arbiter]
    confirming = sum(member.role in ("primary", "secondary") for member in holders)
    return confirming == len(holders) or confirming > len(voters(seen)) / 2


def applied(seen, address, change):
    if change == Vacate():
        ready = [m for m in seen.others(seen[address]) if m.role == "secondary" and m.conf.electable]
        if not ready:
            return seen
        seen = but(seen, address, role=MemberRole.SECONDARY, writable=False)
        return but(seen, ready[0].address, role=MemberRole.PRIMARY, writable=True)
    after = but(seen, address, conf=change.conf or SYNCING_CONFIG, is_in_config=change.conf is not None)
    assert has_majority(after)
    assert confirms_majority_writes(after) or not confirms_majority_writes(seen)
    assert after.primary.is_in_config
    assert after.primary.conf.electable
    assert layout_fault([member.conf for member in after.members if member.is_in_config]) is None
    return after
