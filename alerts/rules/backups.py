"""The rules about backups. One that fails is an operation that failed."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, Situation
from provisioning.domain.moments import shown

# The backup that ends a hole follows within minutes, and the hole stays. So it is told for this long.
HOLE_TOLD_FOR = timedelta(hours=1)
STALLED_AFTER = timedelta(minutes=10)


def findings(seen: Situation) -> Iterator[Finding]:
    for kind, trouble in ((Kind.BACKUP_OVERDUE, _overdue(seen)), (Kind.OPLOG_HOLE, _hole(seen))):
        yield Finding(kind, "", seen.now, float(bool(trouble)) if seen.in_service else None, trouble)


def _overdue(seen: Situation) -> str:
    due_at = seen.backups.due_at
    return f"A backup has been due since {shown(due_at)}." if due_at and due_at < seen.now else ""


def _hole(seen: Situation) -> str:
    def age(at: datetime) -> timedelta:
        return seen.now - at

    found_at, captured_at = seen.backups.hole_found_at, seen.backups.captured_at
    if found_at and age(found_at) < HOLE_TOLD_FOR:
        return f"Before {shown(found_at)}, part of the oplog was overwritten before it could be captured."
    if captured_at and age(captured_at) > STALLED_AFTER + timedelta(seconds=2 * seen.backups.slice_seconds):
        return f"The oplog has been captured only up to {shown(captured_at)}."
    return ""
