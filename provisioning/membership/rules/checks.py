"""Pre-flight checks and warnings for membership changes.

A change that can never work raises a `Refusal`. One that cannot work now gets a failed check.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from controlplane.refusals import Refusal
from controlplane.times.durations import duration
from provisioning.domain import checks
from provisioning.domain.checks import MIN_OPLOG_SECONDS, Check, Result
from provisioning.domain.layout import MemberConfig, layout_fault
from provisioning.domain.observation import Footprint, MemberRole, MemberView, Observation
from provisioning.domain.text import listed, sentence
from provisioning.membership.rules import reconfig

# MongoDB's own bounds for a resize.
MIN_OPLOG_MB = 990
MAX_OPLOG_MB = 1024**3
NEWCOMER = "the new member"


@dataclass(frozen=True)
class Disk:
    # None if there is no primary to ask.
    footprint: Footprint | None
    # The disk space that has to stay free.
    reserve_mb: float
    # How many of the members that need room are on other hosts than the primary.
    elsewhere: int = 0


def converting(seen: Observation, confs: Sequence[MemberConfig], disk: Disk) -> list[Check]:
    pause = (
        "The server restarts once. Reads and writes pause for about 2 to 5 s, longer on a busy host, and "
        "requests in that time can fail. They then carry on while the other members copy the data."
    )
    string = (
        "The connection string gains the other members and the replica set's name. The username and "
        "password stay the same. The old string keeps working only while this server is primary, so give "
        "your application the new one as soon as this has finished."
    )
    new_members = [_new_member(conf) for conf in confs[1:]]
    after = Observation((replace(seen.members[0], conf=confs[0]), *new_members))
    return [
        checks.health(seen),
        checks.index_builds(seen, can_wait=False),
        _room_for_copies(disk, sum(not conf.arbiter for conf in confs[1:])),
        Check("pause", Result.WARNING, pause),
        Check("connection_string", Result.WARNING, string),
        *_votes(after),
        *_write_concern(seen, after),
    ]


def adding(seen: Observation, conf: MemberConfig, disk: Disk) -> list[Check]:
    _require_valid(conf)
    after = replace(seen, members=(*(m for m in seen.members if m.is_in_config), _new_member(conf)))
    found = _reconfiguring(seen, after)
    if not conf.arbiter:
        found.append(_room_for_copies(disk, 1))
    return [*found, *_delay_fits(seen, conf)]


def changing(seen: Observation, address: str, wanted: MemberConfig) -> list[Check]:
    _require_valid(wanted)
    member, after = seen[address], reconfig.reconfigured(seen, address, wanted)
    found = [*_reconfiguring(seen, after), *_stepping_down(seen, member, wanted), *_delay_fits(seen, wanted)]
    must_catch_up = wanted.votes > member.conf.votes or wanted.delay < member.conf.delay
    if not member.is_in_config or (must_catch_up and member.why_not_serving):
        found.insert(0, _member_not_ready(member))
    if seen.primary and not reconfig.must_step_down(member, wanted) and after.outranking:
        detail = f"{seen.primary.address} will no longer have the highest priority, so the primary moves."
        found.append(Check("step_down", Result.WARNING, detail))
    return found


def removing(seen: Observation, address: str) -> list[Check]:
    member, after = seen[address], reconfig.reconfigured(seen, address, None)
    if member.conf.arbiter:
        return _reconfiguring(seen, after)
    if all(other.conf.arbiter for other in after.members):
        cause = f"{address} holds the only copy of the data. Add a member first, or delete the database."
        raise Refusal("last_copy", cause)
    return [_good_copy(seen, member), *_reconfiguring(seen, after), *_stepping_down(seen, member, None)]


def moving(seen: Observation, address: str) -> list[Check]:
    """Returns the checks for a move. It ends with the same layout, so there are no layout warnings."""
    member, without = seen[address], reconfig.reconfigured(seen, address, None)
    new_members = [_new_member(member.conf)] if member.is_in_config else []
    after = replace(without, members=(*without.members, *new_members))
    return [_majority(seen, after), _reconfigurable(seen), *_stepping_down(seen, member, None)]


def resyncing(seen: Observation, address: str) -> list[Check]:
    """Returns the checks for a resync. The member's host checks disk space, which depends on its folder."""
    member = seen[address]
    if member.conf.arbiter:
        raise Refusal("no_data", f"{address} is an arbiter, which has no data to resync.")
    if member.leads:
        detail = f"{address} is the primary, whose data the others copy. Step it down first."
        return [Check("member", Result.FAILED, detail)]
    during = _while_resyncing(seen, member)
    found = [_good_copy(seen, member), _majority(seen, during), _primary(seen), *_write_concern(seen, during)]
    return found if member.is_in_config else [_member_not_ready(member), *found]


def _while_resyncing(seen: Observation, member: MemberView) -> Observation:
    if not reconfig.must_resync_in_place(seen, member):
        return reconfig.reconfigured(seen, member.address, reconfig.SYNCING_CONFIG)
    # It keeps its vote, and soon answers again, but confirms no write.
    emptied = replace(member, role=MemberRole.STARTING, role_seen_by_set=None)
    return replace(seen, members=tuple(emptied if m == member else m for m in seen.members))


def resizing(seen: Observation, size_mb: int, disk: Disk) -> list[Check]:
    if not MIN_OPLOG_MB <= size_mb <= MAX_OPLOG_MB:
        cause = f"MongoDB accepts an oplog of {MIN_OPLOG_MB} MB to 1 PB, not {size_mb:,} MB."
        raise Refusal("invalid_size", cause, field="size_mb")
    holders = [member for part in seen.sets.values() for member in part.members if not member.conf.arbiter]
    found = [_primary(seen)]
    if absent := [m.address for m in holders if m.role in (MemberRole.DOWN, MemberRole.STARTING)]:
        detail = f"The oplog of {listed(absent)} cannot be reached. Wait until it is back, or remove it."
        found.append(Check("health", Result.FAILED, detail))
    if not (now := disk.footprint):
        return found
    if size_mb < now.oplog_limit_mb:
        return [*found, _shrinking(seen, size_mb, now)]
    growth = (len(holders) - disk.elsewhere) * (size_mb - now.oplog_used_mb)
    return [*found, _room(disk, growth, "the oplogs, once full, need", "Choose a smaller size")]


def _shrinking(seen: Observation, size_mb: int, now: Footprint) -> Check:
    detail = (
        f"The oplog shrinks from {now.oplog_limit_mb:,.0f} to {size_mb:,} MB, so a member that is down or "
        "behind falls off it sooner."
    )
    window = now.oplog_seconds * size_mb / max(now.oplog_used_mb, 1)
    if now.oplog_used_mb <= size_mb:
        detail += " Everything that it holds now still fits."
    else:
        detail += (
            f" Its oldest entries are dropped permanently, which leaves about {duration(window)} of writes."
        )
    at_risk = [m.address for m in seen.members if m.conf.delay and m.conf.delay + MIN_OPLOG_SECONDS > window]
    if at_risk:
        advice = "Choose a larger size, or shorten the delay."
        return Check(
            "oplog_size", Result.FAILED, f"{detail} That is too little for {listed(at_risk)}. {advice}"
        )
    return Check("oplog_size", Result.WARNING, detail)


def _new_member(conf: MemberConfig) -> MemberView:
    """Returns a new member as it will be observed once it has synced and gets this configuration."""
    return MemberView(NEWCOMER, MemberRole.ARBITER if conf.arbiter else MemberRole.SECONDARY, conf)


def _require_valid(conf: MemberConfig) -> None:
    if conf.fault:
        raise Refusal("invalid_layout", sentence(conf.fault))


def _reconfiguring(seen: Observation, after: Observation) -> list[Check]:
    if fault := layout_fault([member.conf for member in after.members]):
        raise Refusal("invalid_layout", fault)
    return [_majority(seen, after), _reconfigurable(seen), *_votes(after), *_write_concern(seen, after)]


def _reconfigurable(seen: Observation) -> Check:
    if seen.primary and not seen.has_confirmed_in_term:
        detail = (
            "No majority has acknowledged a write since this primary was elected, and until then MongoDB "
            "accepts no new configuration. Bring back or resync a data member first."
        )
        return Check("primary", Result.FAILED, detail)
    return _primary(seen)


def _primary(seen: Observation) -> Check:
    if not (seen.primary and seen.primary.writable):
        detail = (
            "There is no primary, and Changeover never forces a reconfiguration. "
            "Bring the members back first."
        )
        return Check("primary", Result.FAILED, detail)
    if seen.strangers:
        detail = (
            f"The replica set also has {listed(seen.strangers)}, which is not managed by Changeover. "
            "Ask an operator."
        )
        return Check("primary", Result.FAILED, detail)
    return Check("primary", Result.PASSED, f"{seen.primary.address} accepts writes.")


def _majority(seen: Observation, after: Observation) -> Check:
    if fault := reconfig.majority_fault(seen, after):
        advice = "Bring back, resync or remove the unhealthy members first."
        return Check("majority", Result.FAILED, f"{sentence(fault)} {advice}")
    detail = f"{reconfig.votes_up(seen)} votes are up now, and {reconfig.votes_up(after)} will be."
    return Check("majority", Result.PASSED, detail)


def _votes(after: Observation) -> list[Check]:
    voters = [member for member in after.members if member.conf.votes]
    if len(voters) < 3:
        count = "one vote" if len(voters) == 1 else "two votes"
        detail = f"With {count}, writes stop whenever a voter is down. Three voters tolerate one failure."
    elif len(voters) % 2 == 0:
        detail = f"{len(voters)} votes tolerate no more failures than {len(voters) - 1} do."
    else:
        return []
    return [Check("votes", Result.WARNING, detail)]


def _write_concern(seen: Observation, after: Observation) -> list[Check]:
    if not reconfig.changes_implicit_write_concern(seen, after):
        return []
    detail = (
        "With this layout MongoDB would change its implicit default write concern, so the default is first "
        "set to w:majority, permanently."
    )
    if any(member.conf.arbiter for member in after.members):
        detail += (
            " An arbiter does not acknowledge writes: with a data member down, the set can keep its "
            "primary while w:majority writes wait until that member is back. Writes that ask for w:1 carry "
            "on, and can be lost in a failover."
        )
    return [Check("write_concern", Result.WARNING, detail)]


def _stepping_down(seen: Observation, member: MemberView, wanted: MemberConfig | None) -> list[Check]:
    if not reconfig.must_step_down(member, wanted):
        return []
    why = f"{member.address} is the primary, so it steps down first."
    if problems := [other.why_not_serving for other in seen.members if other.why_not_serving]:
        detail = f"{why} That needs every member, but {listed(problems)}. Fix or remove that member first."
        return [Check("step_down", Result.FAILED, detail)]
    warning = Check("step_down", Result.WARNING, f"{why} Writes pause briefly during the stepdown.")
    return [warning, checks.compatibility(seen), checks.lag(seen), checks.index_builds(seen, can_wait=False)]


def _good_copy(seen: Observation, member: MemberView) -> Check:
    if copies := [other.address for other in seen.others(member) if reconfig.is_current(other)]:
        return Check("good_copy", Result.PASSED, f"The data is healthy and current on {listed(copies)}.")
    detail = (
        f"No other member is healthy and current, so {member.address} may hold the last good copy. "
        "Bring another back, or add one, first."
    )
    return Check("good_copy", Result.FAILED, detail)


def _member_not_ready(member: MemberView) -> Check:
    if not member.is_in_config:
        return Check("member", Result.FAILED, f"{member.address} is no longer in the set. Remove it.")
    detail = f"It has to catch up first, but {member.why_not_serving}. Bring it back, or resync it."
    return Check("member", Result.FAILED, detail)


def _delay_fits(seen: Observation, conf: MemberConfig) -> list[Check]:
    if not (conf.delay and seen.oplog) or seen.oplog.seconds >= conf.delay + MIN_OPLOG_SECONDS:
        return []
    detail = (
        f"The oplog holds {duration(seen.oplog.seconds)} of writes, so a member that is delayed by "
        f"{duration(conf.delay)} is likely to fall off it. Enlarge the oplog, or choose a shorter delay."
    )
    return [Check("oplog_window", Result.WARNING, detail)]


def _room_for_copies(disk: Disk, copies: int) -> Check:
    if disk.elsewhere and disk.elsewhere >= copies:
        return Check("disk", Result.DEFERRED, "A new member's host stops the sync before its disk is full.")
    needed = (copies - disk.elsewhere) * disk.footprint.copy_mb if disk.footprint else 0
    return _room(disk, needed, "copying the data needs", "Delete some data")


def _room(disk: Disk, needed_mb: float, what_needs: str, advice: str) -> Check:
    if not disk.footprint:
        return Check(
            "disk", Result.DEFERRED, "Free disk space is read from the primary, and there is no primary now."
        )
    detail = f"{disk.footprint.free_mb:,.0f} MB are free, and {what_needs} {needed_mb:,.0f} MB"
    if needed_mb + disk.reserve_mb <= disk.footprint.free_mb:
        return Check("disk", Result.PASSED, f"{detail}.")
    reserve = f"{disk.reserve_mb:,.0f} have to stay free"
    return Check("disk", Result.FAILED, f"{detail}; {reserve}. {advice}, or ask an operator to make room.")
