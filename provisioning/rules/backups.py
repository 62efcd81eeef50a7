"""Whose files a backup copies."""

from provisioning.rules.observation import MemberRole, MemberView, Observation


def source_of(seen: Observation) -> MemberView | None:
    """The member whose lock is felt least. The primary only in a layout that has no other current copy."""
    copies = [m for m in seen.members if not (m.leads or m.seat.arbiter or m.seat.delay)]
    if not copies:
        return seen.primary
    ready = [m for m in copies if m.role == MemberRole.SECONDARY and not m.why_unsettled]
    return min(
        ready,
        key=lambda m: (holds_writes(seen, m), not m.seat.hidden, m.seat.votes, m.seat.priority),
        default=None,
    )


def holds_writes(seen: Observation, source: MemberView) -> bool:
    """Whether w:majority writes wait while it is locked."""
    return _is_needed(seen, source, [m for m in seen.members if not m.why_not_serving])


def always_holds_writes(seen: Observation, source: MemberView) -> bool:
    """Even with every member well."""
    return _is_needed(seen, source, list(seen.members))


def _is_needed(seen: Observation, source: MemberView, serving: list[MemberView]) -> bool:
    confirming = [m for m in serving if m.address != source.address and not m.seat.arbiter]
    return source.leads or bool(source.seat.votes and not seen.is_majority(confirming))
