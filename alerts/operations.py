"""Alerts for operations that failed or were rolled back, read from the events."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Max, QuerySet
from django.utils import timezone

from alerts import lifecycle, meters
from alerts.locks import exclusively
from alerts.models import Alert, NoticedEvent, Resolution, RuleSetting
from alerts.rules.audiences import Audience, by_audience
from alerts.rules.catalogue import OPERATION_KINDS, Kind, Severity, Tuning
from alerts.rules.meter import WINDOW
from alerts.tunings import Tunings
from controlplane.accounts.models import Event
from provisioning.models import Operation, OperationKind, OperationState

KIND_OF_EVENT = {
    "operation.failed": Kind.OPERATION_FAILED,
    "operation.rolled_back": Kind.OPERATION_ROLLED_BACK,
}
RECENT = timedelta(hours=1)


def report_failures(*, all_history: bool = False) -> None:
    """Fires alerts for unread failure events. By default it reads only recent ones, to stay cheap."""
    unread = Event.objects.filter(kind__in=KIND_OF_EVENT, alert_receipt=None).order_by("created_at")
    if not all_history:
        unread = unread.filter(created_at__gte=timezone.now() - RECENT)
    if unread.exists():
        with exclusively():
            for event in unread:
                NoticedEvent.objects.create(event=event)
                for operation in _alertable_operations().filter(pk__in=[event.operation_id]):
                    _report(operation, KIND_OF_EVENT[event.kind], event.created_at)


def _alertable_operations() -> QuerySet[Operation]:
    """Returns the operations whose failure matters: not rehearsals, nor refusals, which touch nothing."""
    return Operation.objects.filter(database__is_scratch=False, was_refused=False).exclude(
        kind=OperationKind.REHEARSE
    )


def resolve_due() -> None:
    if any(_due_resolutions()):
        with exclusively():
            for alert, audience, resolution in list(_due_resolutions()):
                for row in lifecycle.rows_for(alert, audience):
                    if resolution == Resolution.EXPIRED:
                        # A hold that has only just ended still has its message to send.
                        meters.review(row.meters.all())
                    lifecycle.resolve(row, resolution)


def _report(operation: Operation, kind: Kind, at: datetime) -> None:
    ending = "failed" if kind == Kind.OPERATION_FAILED else "was rolled back"
    report = {"operation": operation, "summary": f"“{operation.title}” {ending}. {operation.reason}".strip()}
    about = {"team_id": operation.team_id, "database_id": operation.database_id, "subject": operation.kind}
    by_side = Tunings(RuleSetting.objects.filter(database=operation.database_id)).of(
        operation.database_id, kind
    )
    to_fire = {}
    for side, tuning in by_side.items():
        for severity in tuning.thresholds:
            key = Alert.key_of(operation.database_id, kind, operation.kind, severity)
            if not Alert.objects.open().of(side).filter(key=key).update(**report):
                to_fire[side] = {"key": key, "severity": severity}
    for audience, fields in by_audience(to_fire).items():
        lifecycle.fire(Alert(audience=audience, kind=kind, since=at, **fields, **about, **report))


def _due_resolutions() -> Iterator[tuple[Alert, Audience, Resolution]]:
    alerts = Alert.objects.open().filter(kind__in=OPERATION_KINDS).select_related("database", "operation")
    if not alerts:
        return
    tunings = Tunings(RuleSetting.objects.filter(kind__in=OPERATION_KINDS))
    for alert in alerts:
        by_side = tunings.of(alert.database_id, Kind(alert.kind))
        own = by_audience({side: by_side[side] for side in Audience(alert.audience).sides})
        resolutions = {audience: _resolution(alert, tuning) for audience, tuning in own.items()}
        for audience, resolution in by_audience(resolutions).items():
            if resolution:
                yield alert, audience, resolution


def _resolution(alert: Alert, tuning: Tuning) -> Resolution | None:
    if alert.database is None or alert.database.deleted_at or alert.operation is None:
        return Resolution.GONE
    if Severity(alert.severity) not in tuning.thresholds:
        return Resolution.RULE_CHANGED
    failed_at = alert.operation.finished_at or alert.since
    later = alert.database.operations.filter(kind=alert.subject, finished_at__gt=failed_at)
    if later.filter(state=OperationState.SUCCEEDED).exists():
        return Resolution.SUCCEEDED
    quiet = timezone.now() - max(failed_at, _suppressed_until(alert))
    return Resolution.EXPIRED if quiet.total_seconds() >= tuning.clear_seconds else None


def _suppressed_until(alert: Alert) -> datetime:
    """Returns when suppression ends, within 12 hours. The clear time starts then, or none is paged."""
    held_until = alert.deliveries.aggregate(last=Max("held_until"))["last"]
    return min(held_until or alert.created_at, alert.created_at + WINDOW)
