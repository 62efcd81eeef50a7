"""Chooses the member whose files a backup copies."""

from collections.abc import Collection, Sequence

from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberRole, MemberView, Observation


def source_of(seen: Observation, out_of_reach: Collection[str] = ()) -> MemberView | None:
    """Returns the member whose lock disturbs least: the primary only if no other holds current data."""
    copies = [m for m in seen.members if not (m.leads or m.conf.arbiter or m.conf.delay)]
    if not copies:
        return seen.primary
    copies = [m for m in copies if m.address not in out_of_reach]
    ready = [m for m in copies if m.role == MemberRole.SECONDARY and not m.why_unsettled]
    return min(
        ready,
        key=lambda m: (blocks_writes(seen, m), not m.conf.hidden, m.conf.votes, m.conf.priority),
        default=None,
    )


def blocks_writes(seen: Observation, source: MemberView) -> bool:
    """Returns whether w:majority writes wait while `source` is locked."""
    confirming = [m for m in seen.others(source) if not (m.why_unsettled or m.conf.arbiter)]
    return source.leads or not seen.is_majority(confirming)


def layout_blocks_writes(confs: Sequence[MemberConfig]) -> bool:
    """Returns whether a backup blocks w:majority writes even when every member is healthy."""
    copies = [conf for conf in confs if not (conf.arbiter or conf.delay)]
    confirming = sum(conf.votes for conf in copies) - min((conf.votes for conf in copies), default=0)
    return len(copies) < 2 or 2 * confirming <= sum(conf.votes for conf in confs)
