"""Chooses the member whose files a backup reads."""

from collections.abc import Collection

from provisioning.domain.observation import MemberRole, MemberView, Observation


def source_of(seen: Observation, out_of_reach: Collection[str] = (), previous: str = "") -> MemberView | None:
    """Returns the member whose disk is missed least: the primary only if no secondary has current data.

    Members' files differ, so it stays with the `previous` one, whose unchanged blocks are stored already.
    """
    fit = [
        member
        for member in seen.members
        if member.address not in out_of_reach
        and (member.leads or (member.role == MemberRole.SECONDARY and not member.why_unsettled))
        and not member.conf.delay
    ]
    return min(
        fit,
        key=lambda m: (m.leads, not m.conf.hidden, m.address != previous, m.conf.votes, m.conf.priority),
        default=None,
    )
