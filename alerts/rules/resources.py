"""The rules about a managed member's memory and files, and about what was stopped to protect them."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, Resources, Situation
from provisioning.domain import limits
from provisioning.domain.limits import Stop
from provisioning.domain.sizes import MEGABYTE

# A kill or a stop is over in an instant. Its alert stays open for this long.
RECENT = timedelta(minutes=10)


def findings(seen: Situation) -> Iterator[Finding]:
    """Yields one finding of each kind for all members, since they have the same data and queries."""
    yield _memory(seen)
    yield _collections(seen)
    crashes = (_crash(member, seen.now) for member in seen.resources)
    yield _yes_or_no(Kind.MEMBER_CRASHED, seen.now, next(filter(None, crashes), ""))
    yield limit_reached(seen.now, "", seen.stop, seen.stopped_at)


def limit_reached(now: datetime, why_restricted: str, stop: str, stopped_at: datetime | None) -> Finding:
    why_stopped = Stop(stop).explanation if stopped_at and now - stopped_at < RECENT else ""
    return _yes_or_no(Kind.LIMIT_REACHED, now, why_restricted or why_stopped)


def _yes_or_no(kind: Kind, now: datetime, sentence: str) -> Finding:
    return Finding(kind, "", now, bool(sentence), sentence)


def _memory(seen: Situation) -> Finding:
    known = [each.figures for each in seen.members if each.figures and each.figures.resident_memory]
    if not (known and seen.memory):
        return Finding(Kind.MEMORY, "", seen.now)
    worst = max(known, key=lambda member: member.resident_memory or 0)
    used_mb, limit_mb = (
        (worst.resident_memory or 0) / MEGABYTE,
        limits.memory_limit_mb(seen.memory // MEGABYTE),
    )
    files = next((member.files for member in seen.resources if member.address == worst.address), 0)
    sentence = (
        f"{worst.address} uses {used_mb:,.0f} MB of its limit of {limit_mb:,} MB, with {files:,} "
        f"collections and indexes (about {files * limits.FILE_MB:,.0f} MB) and "
        f"{worst.connections or 0:,} connections."
    )
    share = 100 * used_mb / limit_mb
    return Finding(Kind.MEMORY, "", seen.read_at, share, sentence, partial=len(known) < len(seen.members))


def _collections(seen: Situation) -> Finding:
    if not (known := [member for member in seen.resources if member.file_limit]):
        return Finding(Kind.COLLECTIONS, "", seen.now)
    worst = max(known, key=lambda member: member.files / member.file_limit)
    sentence = (
        f"{worst.address} has {worst.files:,} collections and indexes, and can hold {worst.file_limit:,}."
    )
    return Finding(Kind.COLLECTIONS, "", seen.now, 100 * worst.files / worst.file_limit, sentence)


def _crash(member: Resources, now: datetime) -> str:
    if member.killed_at and now - member.killed_at < RECENT:
        return f"{member.address} ran out of memory and was killed. It was restarted with a higher limit."
    if member.last_error and member.restarts > 1:
        return f"{member.address} has crashed {member.restarts} times in a row: {member.last_error[:500]}"
    return ""
