"""Enqueues and aborts operations. Call these in a transaction."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from provisioning.engine import dispatch
from provisioning.engine.memory import Memory
from provisioning.engine.outcomes import Call
from provisioning.engine.workflows import P, Workflow
from provisioning.models import Database, Operation, OperationState, StepState


def add(workflow: Workflow[P], database: Database, title: str, params: P, **fields: Any) -> Operation:
    """Plans and stores an operation. `fields` are further columns, such as `second_deployment`."""
    memory = Memory()
    memory.push(Call(workflow.plan(database, params)))
    operation = Operation.objects.create(
        team_id=database.team_id,
        database=database,
        deployment_id=database.deployment_id,
        kind=workflow.kind,
        is_aside=workflow.is_aside,
        on_sandbox=database.is_sandbox,
        title=title[:200],
        step=memory.task.step,
        memory=memory.as_json(),
        params=params.as_json(),
        **fields,
    )
    record_event(operation, "operation.requested", f"Requested: {title}.", operation.requested_by)
    transaction.on_commit(lambda: dispatch.wake(operation))
    return operation


def abort(operation: Operation, reason: str) -> None:
    """Ends a locked operation at once. A worker that holds it loses its lease."""
    now = timezone.now()
    operation.state, operation.reason, operation.finished_at = OperationState.CANCELLED, reason, now
    operation.lease = operation.due_at = None
    operation.secret = operation.asks = ""
    operation.save(update_fields=["state", "reason", "finished_at", "lease", "due_at", "secret", "asks"])
    operation.steps.filter(state=StepState.RUNNING).update(state=StepState.FAILED, finished_at=now)
    record_event(operation, "operation.cancelled", f"{operation.title}: cancelled. {reason}")
