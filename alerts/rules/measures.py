"""The rules that compare a measurement with thresholds."""

import math
from collections.abc import Callable, Iterator

from alerts.rules.catalogue import HOUR, RULES, Kind
from alerts.rules.situation import Finding, Situation
from insights.readings import MemberReading
from provisioning.domain import cluster
from provisioning.domain.sizes import GIGABYTE

# Below this many documents a second, scanning costs too little to matter, whatever the ratio.
NOTABLE_SCANNING = 100

# The value, and a sentence that gives it; None if it is not known.
Measurement = tuple[float, str] | None
Measure = Callable[[MemberReading], Measurement]
HEALTHY = (0, "")


# Before a migration's cutover these measure Changeover's own copying and comparing.
_OF_THE_WORKLOAD = (Kind.CPU, Kind.QUERY_TARGETING, Kind.QUEUED_OPERATIONS, Kind.OPLOG_WINDOW)


def findings(seen: Situation) -> Iterator[Finding]:
    for finding in _measured(seen):
        is_excused = seen.is_migrating and finding.kind in _OF_THE_WORKLOAD
        yield Finding(finding.kind, finding.subject, seen.now) if is_excused else finding


def _measured(seen: Situation) -> Iterator[Finding]:
    for member in seen.members:
        for kind, measure in _OF_EACH_MEMBER.items():
            if member.figures and (measured := measure(member.figures)):
                yield Finding(kind, member.address, member.figures.sampled_at, *measured)
            else:
                yield Finding(kind, member.address, seen.now)
    # Members often share a disk, and always share their writes: one alert serves for all.
    yield _of_worst_member(Kind.DISK_FULL, _disk, seen)
    yield _of_worst_member(Kind.OPLOG_WINDOW, _oplog_window, seen)
    yield Finding(Kind.QUOTA_FULL, "", seen.read_at, *(_quota(seen) or (None, "")))
    yield Finding(Kind.INDEX_SIZE, "", seen.read_at, *(_index_size(seen) or (None, "")))


def _of_worst_member(kind: Kind, measure: Measure, seen: Situation) -> Finding:
    measured = [
        member.figures and measure(member.figures)
        for member in seen.members
        if not (member.conf.arbiter or member.part == cluster.ROUTERS)
    ]
    known = [measurement for measurement in measured if measurement]
    if not known:
        return Finding(kind, "", seen.now)
    value, sentence = min(known) if RULES[kind].lower_is_worse else max(known)
    return Finding(kind, "", seen.read_at, value, sentence, partial=len(known) < len(measured))


def _lag(member: MemberReading) -> Measurement:
    if member.leads:
        return HEALTHY
    if member.lag is None:
        return None
    return member.lag, f"{member.address} is {member.lag:,.0f} seconds behind the primary."


def _connections(member: MemberReading) -> Measurement:
    used, limit = member.connections, member.connection_limit
    if used is None or not limit:
        return None
    return (
        100 * used / limit,
        f"{member.address} has {used:,} of {limit:,} connections open ({used / limit:.0%}).",
    )


def _cpu(member: MemberReading) -> Measurement:
    if member.cpu_share is None:
        return None
    return 100 * member.cpu_share, f"{member.address} uses {member.cpu_share:.0%} of its CPU."


def _query_targeting(member: MemberReading) -> Measurement:
    if member.scanned is None or member.returned is None:
        return None
    if member.scanned < NOTABLE_SCANNING:
        return HEALTHY
    if not member.returned:
        return (
            member.scanned,
            f"{member.address} scans {member.scanned:,.0f} documents a second and returns none.",
        )
    ratio = member.scanned / member.returned
    return ratio, f"{member.address} scans {ratio:,.0f} documents for each that it returns."


def _queue(member: MemberReading) -> Measurement:
    if member.queued_operations is None:
        return None
    return member.queued_operations, f"{member.address} has {member.queued_operations:,} operations queued."


def _disk(member: MemberReading) -> Measurement:
    if member.disk_used is None or not member.disk_total:
        return None
    share, free = member.disk_used / member.disk_total, member.disk_total - member.disk_used
    return 100 * share, f"The disk of {member.address} is {share:.0%} full, with {_gigabytes(free)} free."


def _oplog_window(member: MemberReading) -> Measurement:
    if member.oplog_full is False:
        return math.inf, ""
    if member.oplog_window is None or member.oplog_full is None:
        return None
    hours = member.oplog_window / HOUR
    span = f"{hours:.1f} hours" if hours >= 1 else f"{member.oplog_window / 60:.0f} minutes"
    return hours, f"The oplog of {member.address} holds {span} of writes."


def _quota(seen: Situation) -> Measurement:
    if seen.sizes is None or not seen.quota:
        return None
    return quota_share(sum(size.on_disk for size in seen.sizes), seen.quota)


def quota_share(used: int, quota: float) -> tuple[float, str]:
    share = used / quota
    return 100 * share, f"It stores {_gigabytes(used)} of the plan's {_gigabytes(quota)} ({share:.0%})."


def _index_size(seen: Situation) -> Measurement:
    caches = [member.figures.cache_size or 0 for member in seen.members if member.figures]
    room = seen.memory or max(caches, default=0)
    if seen.sizes is None or not room:
        return None
    room *= len({member.part for member in seen.members if cluster.is_shard(member.part)}) or 1
    used = sum(size.index for size in seen.sizes)
    name = "memory" if seen.memory else "cache"
    return 100 * used / room, f"Its indexes take {_gigabytes(used)}, and its {name} is {_gigabytes(room)}."


def _gigabytes(size: float) -> str:
    return f"{size / GIGABYTE:,.1f} GB"


_OF_EACH_MEMBER: dict[Kind, Measure] = {
    Kind.REPLICATION_LAG: _lag,
    Kind.CONNECTIONS: _connections,
    Kind.CPU: _cpu,
    Kind.QUERY_TARGETING: _query_targeting,
    Kind.QUEUED_OPERATIONS: _queue,
}
