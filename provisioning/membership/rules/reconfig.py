"""From a member's present seat to the wanted one, in reconfigurations that each keep the majority."""

from dataclasses import dataclass, replace

from provisioning.domain.layout import MAX_VOTERS, Seat
from provisioning.domain.observation import (
    CAUGHT_UP_SECONDS,
    MAX_LAG_SECONDS,
    MemberRole,
    MemberView,
    Observation,
)
from provisioning.domain.roll import Finished, Hold
from provisioning.domain.text import listed

# The seat of a member while it syncs: no majority waits for it, and no driver finds it.
LEARNER = Seat(priority=0, votes=0, hidden=True)


@dataclass(frozen=True)
class Reseat:
    # None takes the member out of the set.
    seat: Seat | None


@dataclass(frozen=True)
class Vacate:
    """The member is primary, and has to step down first."""


def next_change(
    seen: Observation, address: str, wanted: Seat | None, restoring: bool = False
) -> Reseat | Vacate | Hold | Finished:
    """`restoring` gives a member back a vote that it had, even though it is behind."""
    if not (seen.primary and seen.primary.writable):
        return Hold("there is no primary")
    member = seen[address]
    present = member.seat if member.is_seated else None
    if present == wanted:
        return Finished()
    seat = _next_seat(present, wanted)
    if must_step_down(member, wanted):
        best = max((other.seat.priority for other in seen.others(member) if other.is_seated), default=0)
        if member.seat.priority <= best:
            return Vacate()
        if not best:
            return Hold("no other member can become primary")
        # With the highest priority, it would take the primary back.
        seat = replace(member.seat, priority=best)
    gains_vote = seat and present and seat.votes > present.votes
    if gains_vote and not restoring and (problem := why_behind(member)):
        return Hold(problem)
    fault = majority_fault(seen, reseated(seen, address, seat))
    return Hold(fault) if fault else Reseat(seat)


def must_step_down(member: MemberView, wanted: Seat | None) -> bool:
    return member.leads and not (wanted and wanted.electable)


def may_overlap(seen: Observation, member: MemberView) -> bool:
    """Whether its replacement can take its seat before it leaves, so that the set is never a member short.

    Beside a voter that is down, one more vote would only raise the majority.
    """
    has_room = len(_voters(seen)) + member.seat.votes <= MAX_VOTERS
    return has_room and not (member.seat.arbiter or member.why_not_serving)


def must_resync_in_place(seen: Observation, member: MemberView) -> bool:
    """MongoDB takes a configuration only once the voters have what was confirmed under the one before."""
    others_confirm = _confirms_writes(reseated(seen, member.address, LEARNER))
    return bool(member.seat.votes) and not (others_confirm and seen.has_confirmed_in_term)


def _next_seat(present: Seat | None, wanted: Seat | None) -> Seat | None:
    if wanted is None or wanted.arbiter:
        return wanted
    if present is None:
        return LEARNER
    if wanted.votes <= present.votes:
        return wanted
    # Beside an arbiter, MongoDB refuses to give a vote and a priority at once: the member could be elected
    # while it lacks writes that the primary alone has confirmed.
    return LEARNER if present.delay else replace(wanted, priority=0)


def why_behind(member: MemberView) -> str | None:
    return member.why_not_serving or (
        f"{member.address} is catching up" if member.lag > CAUGHT_UP_SECONDS else None
    )


def reseated(seen: Observation, address: str, seat: Seat | None) -> Observation:
    """The members of the configuration, once that one has this seat."""
    members = [
        replace(m, seat=seat, is_seated=True) if seat and m.address == address else m for m in seen.members
    ]
    return replace(seen, members=tuple(m for m in members if m.is_seated and (seat or m.address != address)))


def is_up(member: MemberView) -> bool:
    """A member that has just died still looks well to the primary, and one that is cut off to us."""
    return member.answers and member.role_seen_by_set != MemberRole.DOWN


def is_current(member: MemberView) -> bool:
    holds_recent_data = not (member.seat.arbiter or member.seat.delay) and member.lag <= MAX_LAG_SECONDS
    return holds_recent_data and not member.why_not_serving


def votes_up(seen: Observation) -> str:
    voters = _voters(seen)
    return f"{sum(map(is_up, voters))} of {len(voters)}"


def majority_fault(before: Observation, after: Observation) -> str | None:
    if not _elects(before):
        return f"only {votes_up(before)} votes are up, which is no majority"
    if not _elects(after):
        missing = [member.address for member in _voters(after) if not is_up(member)]
        cause = f", because of {listed(missing)}" if missing else ""
        return f"only {votes_up(after)} votes would be up{cause}, and the set would lose its primary"
    if _confirms_writes(before) and not _confirms_writes(after):
        ailing = [m.address for m in _voters(after) if not (m.seat.arbiter or is_current(m))]
        return f"writes with w:majority would stall, since they would have to wait for {listed(ailing, 'or')}"
    return None


def _voters(seen: Observation) -> list[MemberView]:
    return [member for member in seen.members if member.is_seated and member.seat.votes]


def _elects(seen: Observation) -> bool:
    voters = _voters(seen)
    return 2 * sum(map(is_up, voters)) > len(voters)


def _confirms_writes(seen: Observation) -> bool:
    voters = _voters(seen)
    holders = [member for member in voters if not member.seat.arbiter]
    return sum(map(is_current, holders)) >= min(len(voters) // 2 + 1, len(holders))


def changes_implicit_write_concern(before: Observation, after: Observation) -> bool:
    """MongoDB refuses such a reconfiguration until a default write concern has been set."""
    return _implies_w1(before) != _implies_w1(after)


def _implies_w1(seen: Observation) -> bool:
    voters = _voters(seen)
    arbiters = sum(member.seat.arbiter for member in voters)
    return arbiters > 0 and len(voters) - arbiters <= len(voters) // 2 + 1
