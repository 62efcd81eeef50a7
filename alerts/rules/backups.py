"""The rules about overdue backups and oplog gaps. A failed backup alerts as a failed operation."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, Situation
from controlplane.times.moments import shown

# The backup that ends a gap follows within minutes, and the gap stays. So its alert stays open this long.
GAP_ALERT_DURATION = timedelta(hours=1)
STALLED_AFTER = timedelta(minutes=10)


def findings(seen: Situation) -> Iterator[Finding]:
    for kind, trouble in ((Kind.BACKUP_OVERDUE, _overdue(seen)), (Kind.OPLOG_HOLE, _oplog_gap(seen))):
        yield Finding(kind, "", seen.now, float(bool(trouble)) if seen.in_service else None, trouble)


def _overdue(seen: Situation) -> str:
    due_at = seen.backups.due_at
    return f"A backup has been due since {shown(due_at)}." if due_at and due_at < seen.now else ""


def _oplog_gap(seen: Situation) -> str:
    def age(at: datetime) -> timedelta:
        return seen.now - at

    found_at, captured_at = seen.backups.hole_found_at, seen.backups.captured_at
    if found_at and age(found_at) < GAP_ALERT_DURATION:
        return f"Before {shown(found_at)}, part of the oplog was overwritten before it could be captured."
    if captured_at and age(captured_at) > STALLED_AFTER + timedelta(seconds=2 * seen.backups.slice_seconds):
        return f"The oplog has been captured only up to {shown(captured_at)}."
    return ""
