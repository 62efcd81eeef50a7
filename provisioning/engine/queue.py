"""Putting an operation in line, and taking one out. Call these in a transaction."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from provisioning.engine import dispatch
from provisioning.models import Database, Operation, OperationKind, OperationState, StepState
from provisioning.models.operations import ASIDE


def add(
    database: Database, kind: OperationKind, title: str, step: str, params: dict[str, Any], **fields: Any
) -> Operation:
    operation = Operation.objects.create(
        team_id=database.team_id,
        database=database,
        deployment_id=database.deployment_id,
        kind=kind,
        is_aside=kind in ASIDE,
        on_sandbox=database.is_sandbox,
        title=title[:200],
        step=step,
        params=params,
        **fields,
    )
    operation.tell("operation.requested", f"Requested: {title}.", operation.requested_by)
    transaction.on_commit(lambda: dispatch.wake(operation))
    return operation


def abort(operation: Operation, reason: str) -> None:
    """Ends a locked operation at once. A worker that holds it loses its lease."""
    now = timezone.now()
    operation.state, operation.reason, operation.finished_at = OperationState.CANCELLED, reason, now
    operation.lease = operation.due_at = None
    operation.secret = ""
    operation.save(update_fields=["state", "reason", "finished_at", "lease", "due_at", "secret"])
    operation.steps.filter(state=StepState.RUNNING).update(state=StepState.FAILED, finished_at=now)
    operation.tell("operation.cancelled", f"{operation.title}: cancelled. {reason}")
