"""Findings about operations that make no progress."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Exists, Max, OuterRef, Q, QuerySet

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, Found
from controlplane.times.moments import shown
from provisioning.models import Operation, OperationState
from provisioning.models.operations import ACTIVE
from provisioning.runtime.params import Dependent

MINUTE = timedelta(minutes=1)


def findings(now: datetime) -> Iterator[Found]:
    for operation in first_in_line().filter(progressed_at__lte=now - MINUTE).defer("secret"):
        if moved_at := _last_progress(operation):
            sentence = f"“{operation.title}” has made no progress since {shown(moved_at)}. {_why(operation)}"
            minutes = (now - moved_at) // MINUTE
            finding = Finding(
                Kind.OPERATION_STUCK,
                operation.kind,
                now,
                minutes,
                sentence.strip(),
                operation_id=operation.pk,
            )
            yield operation.database_id, operation.team_id, finding


def first_in_line() -> QuerySet[Operation]:
    """Returns the operations that should be progressing: running, or queued with none ahead."""
    ahead = Operation.objects.unfinished().filter(
        Q(created_at__lt=OuterRef("created_at")) | Q(state__in=ACTIVE),
        database=OuterRef("database"),
        is_aside=OuterRef("is_aside"),
    )
    is_next = Q(~Exists(ahead), state=OperationState.QUEUED)
    return Operation.objects.filter(Q(state=OperationState.RUNNING) | is_next, database__is_scratch=False)


def stalled_since(moment: datetime) -> list[UUID]:
    """Returns the operations that have made no progress since then, and wait for none that has."""
    still = first_in_line().filter(progressed_at__lt=moment, asks="").defer("secret")
    return [each.pk for each in still if (moved_at := _last_progress(each)) and moved_at < moment]


def _last_progress(operation: Operation) -> datetime | None:
    """Returns when it, or an operation it waited for, last progressed. None if that one would alert."""
    awaited = Q(parent=operation) | Q(pk=Dependent.of(operation).after)
    if Operation.objects.unfinished().filter(awaited, database__is_scratch=False).exists():
        return None
    if operation.state == OperationState.QUEUED:
        awaited |= Q(
            database=operation.database_id, is_aside=operation.is_aside, created_at__lt=operation.created_at
        )
    latest = Operation.objects.filter(awaited).aggregate(Max("progressed_at"), Max("finished_at"))
    return max(filter(None, [operation.progressed_at, *latest.values()]))


def _why(operation: Operation) -> str:
    return "No worker has started it." if operation.state == OperationState.QUEUED else operation.reason
