"""Whose files a backup copies."""

from collections.abc import Collection, Sequence

from provisioning.domain.layout import Seat
from provisioning.domain.observation import MemberRole, MemberView, Observation


def source_of(seen: Observation, out_of_reach: Collection[str] = ()) -> MemberView | None:
    """The member whose lock is felt least. The primary only in a layout that has no other current copy."""
    copies = [m for m in seen.members if not (m.leads or m.seat.arbiter or m.seat.delay)]
    if not copies:
        return seen.primary
    copies = [m for m in copies if m.address not in out_of_reach]
    ready = [m for m in copies if m.role == MemberRole.SECONDARY and not m.why_unsettled]
    return min(
        ready,
        key=lambda m: (holds_writes(seen, m), not m.seat.hidden, m.seat.votes, m.seat.priority),
        default=None,
    )


def holds_writes(seen: Observation, source: MemberView) -> bool:
    """Whether w:majority writes wait while it is locked."""
    confirming = [m for m in seen.others(source) if not (m.why_unsettled or m.seat.arbiter)]
    return source.leads or not seen.is_majority(confirming)


def layout_holds_writes(seats: Sequence[Seat]) -> bool:
    """Whether they do even with every member well."""
    copies = [seat for seat in seats if not (seat.arbiter or seat.delay)]
    confirming = sum(seat.votes for seat in copies) - min((seat.votes for seat in copies), default=0)
    return len(copies) < 2 or 2 * confirming <= sum(seat.votes for seat in seats)
