"""Takes a member from its present configuration to the wanted one, in reconfigs that keep the majority."""

from dataclasses import dataclass, replace

from controlplane.times.durations import duration
from provisioning.domain.layout import MAX_VOTERS, MemberConfig
from provisioning.domain.observation import (
    CAUGHT_UP_SECONDS,
    MAX_LAG_SECONDS,
    MemberRole,
    MemberView,
    Observation,
)
from provisioning.domain.roll import Blocked, Finished
from provisioning.domain.text import listed

# A member's configuration while it syncs: no majority waits for it, and no driver finds it.
SYNCING_CONFIG = MemberConfig(priority=0, votes=0, hidden=True)


@dataclass(frozen=True)
class Reconfigure:
    # None takes the member out of the set.
    conf: MemberConfig | None


@dataclass(frozen=True)
class Vacate:
    """The member is primary, and has to step down first."""


def next_change(
    seen: Observation, address: str, wanted: MemberConfig | None, restoring: bool = False
) -> Reconfigure | Vacate | Blocked | Finished:
    """Returns the next step towards `wanted`. With `restoring`, a member regains its vote even if behind."""
    if not (seen.primary and seen.primary.writable):
        return Blocked("there is no primary")
    member = seen[address]
    present = member.conf if member.is_in_config else None
    if present == wanted:
        return Finished()
    conf = _next_config(present, wanted)
    if must_step_down(member, wanted):
        best = max((other.conf.priority for other in seen.others(member) if other.is_in_config), default=0)
        if member.conf.priority <= best:
            return Vacate()
        if not best:
            return Blocked("no other member can become primary")
        # With the highest priority, it would take the primary back.
        conf = replace(member.conf, priority=best)
    gains_vote = conf and present and conf.votes > present.votes
    if gains_vote and not restoring and (problem := why_behind(member)):
        return Blocked(problem)
    fault = majority_fault(seen, reconfigured(seen, address, conf))
    return Blocked(fault) if fault else Reconfigure(conf)


def must_step_down(member: MemberView, wanted: MemberConfig | None) -> bool:
    return member.leads and not (wanted and wanted.electable)


def may_overlap(seen: Observation, member: MemberView) -> bool:
    """Whether the replacement can get its votes before the member leaves, so the set is never one short.

    If the member is down, one more vote would only raise the majority.
    """
    has_room = len(_voters(seen)) + member.conf.votes <= MAX_VOTERS
    return has_room and not (member.conf.arbiter or member.why_not_serving)


def must_resync_in_place(seen: Observation, member: MemberView) -> bool:
    """Whether the member has to keep its vote during a resync.

    MongoDB takes a configuration only once the voters have the writes confirmed under the previous one.
    """
    others_confirm = _confirms_writes(reconfigured(seen, member.address, SYNCING_CONFIG))
    return bool(member.conf.votes) and not (others_confirm and seen.has_confirmed_in_term)


def _next_config(present: MemberConfig | None, wanted: MemberConfig | None) -> MemberConfig | None:
    if wanted is None or wanted.arbiter:
        return wanted
    if present is None:
        return SYNCING_CONFIG
    if wanted.votes <= present.votes:
        return wanted
    # Beside an arbiter, MongoDB refuses to give a vote and a priority at once: the member could be elected
    # while it lacks writes that the primary alone has confirmed.
    return SYNCING_CONFIG if present.delay else replace(wanted, priority=0)


def why_behind(member: MemberView) -> str | None:
    return member.why_not_serving or (
        f"{member.address} is {duration(member.lag)} behind" if member.lag > CAUGHT_UP_SECONDS else None
    )


def reconfigured(seen: Observation, address: str, conf: MemberConfig | None) -> Observation:
    """Returns the set as it would be with `conf` for that member, or without the member if it is None."""
    members = [
        replace(m, conf=conf, is_in_config=True) if conf and m.address == address else m for m in seen.members
    ]
    return replace(
        seen, members=tuple(m for m in members if m.is_in_config and (conf or m.address != address))
    )


def is_up(member: MemberView) -> bool:
    """Whether the member answers us and the set sees it as up.

    One that has just died still looks healthy to the primary, and a partitioned one looks healthy to us.
    """
    return member.answers and member.role_seen_by_set != MemberRole.DOWN


def is_current(member: MemberView) -> bool:
    holds_recent_data = not (member.conf.arbiter or member.conf.delay) and member.lag <= MAX_LAG_SECONDS
    return holds_recent_data and not member.why_not_serving


def votes_up(seen: Observation) -> str:
    voters = _voters(seen)
    return f"{sum(map(is_up, voters))} of {len(voters)}"


def majority_fault(before: Observation, after: Observation) -> str | None:
    if not _can_elect(before):
        return f"only {votes_up(before)} votes are up, which is no majority"
    if not _can_elect(after):
        missing = [member.address for member in _voters(after) if not is_up(member)]
        cause = f", because of {listed(missing)}" if missing else ""
        return f"only {votes_up(after)} votes would be up{cause}, and the set would lose its primary"
    if _confirms_writes(before) and not _confirms_writes(after):
        unhealthy = [m.address for m in _voters(after) if not (m.conf.arbiter or is_current(m))]
        return (
            f"writes with w:majority would stall, since they would have to wait for {listed(unhealthy, 'or')}"
        )
    return None


def _voters(seen: Observation) -> list[MemberView]:
    return [member for member in seen.members if member.is_in_config and member.conf.votes]


def _can_elect(seen: Observation) -> bool:
    voters = _voters(seen)
    return 2 * sum(map(is_up, voters)) > len(voters)


def _confirms_writes(seen: Observation) -> bool:
    voters = _voters(seen)
    holders = [member for member in voters if not member.conf.arbiter]
    return sum(map(is_current, holders)) >= min(len(voters) // 2 + 1, len(holders))


def changes_implicit_write_concern(before: Observation, after: Observation) -> bool:
    """Whether the implicit write concern changes. MongoDB refuses that until a default one is set."""
    return _implies_w1(before) != _implies_w1(after)


def _implies_w1(seen: Observation) -> bool:
    voters = _voters(seen)
    arbiters = sum(member.conf.arbiter for member in voters)
    return arbiters > 0 and len(voters) - arbiters <= len(voters) // 2 + 1
