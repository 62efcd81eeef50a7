"""Pauses, resumes, cancels and approves operations."""

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict
from provisioning.engine import dispatch, queue, workflows
from provisioning.engine.memory import Memory
from provisioning.models import Operation, OperationState


def _locked(operation: Operation) -> Operation:
    return Operation.objects.select_for_update(no_key=True).get(pk=operation.pk)


def _refusal(operation: Operation, verb: str) -> Conflict:
    if operation.is_finished:
        cause = f"it has ended ({operation.get_state_display().lower()})"
    elif operation.cancel_requested or Memory.of(operation).is_ending:
        cause = "it is already rolling back or ending"
    elif verb == "approve":
        cause = "it is not waiting for anyone"
    elif verb == "resume":
        cause = "it is not paused"
    elif operation.kind in workflows.creating_kinds():
        cause = "it is creating a database; delete that database instead"
    else:
        cause = f"“{operation.get_kind_display()}” cannot be stopped halfway"
    return Conflict(f"cannot_{verb}", f"Cannot {verb} this operation: {cause}.")


@transaction.atomic
def pause(user: User, operation: Operation) -> Operation:
    """Requests a pause. It takes effect once the restarting member is back, never while one is stopped."""
    operation = _locked(operation)
    if operation.can_resume:
        return operation
    if not workflows.can_pause(operation):
        raise _refusal(operation, "pause")
    operation.pause_requested = True
    operation.save(update_fields=["pause_requested"])
    record_event(operation, "operation.paused", f"Paused: {operation.title}.", user)
    return operation


@transaction.atomic
def resume(user: User, operation: Operation) -> Operation:
    operation = _locked(operation)
    if not operation.can_resume:
        raise _refusal(operation, "resume")
    _unpause(operation)
    record_event(operation, "operation.resumed", f"Resumed: {operation.title}.", user)
    return operation


@transaction.atomic
def cancel(user: User, operation: Operation) -> Operation:
    """Cancels an operation. One that has begun is rolled back."""
    operation = _locked(operation)
    if operation.cancel_requested and not operation.is_finished:
        return operation
    if not workflows.can_cancel(operation):
        raise _refusal(operation, "cancel")
    record_event(operation, "operation.cancel_requested", f"Asked to cancel: {operation.title}.", user)
    if operation.state == OperationState.QUEUED:
        queue.abort(operation, "The operation had not started.")
    else:
        operation.cancel_requested = True
        _unpause(operation)
        _wake_if_awaiting_approval(operation)
        # The question lapses. A rollback may ask one of its own.
        operation.asks, operation.is_approved = "", False
        operation.save(update_fields=["asks", "is_approved"])
    return operation


@transaction.atomic
def approve(user: User, operation: Operation, action: str) -> Operation:
    """Answers an operation's `Ask`. `action` is what the person saw, so a late click approves no other."""
    operation = _locked(operation)
    if operation.awaiting != action:
        raise _refusal(operation, "approve")
    if not operation.is_approved:
        operation.is_approved = True
        operation.save(update_fields=["is_approved"])
        record_event(operation, "operation.approved", f"{operation.title}: {operation.asks}.", user)
        _wake_if_awaiting_approval(operation)
    return operation


def _wake_if_awaiting_approval(operation: Operation) -> None:
    if operation.asks:
        Operation.objects.filter(pk=operation.pk, lease=None).update(due_at=timezone.now())
        transaction.on_commit(lambda: dispatch.wake(operation))


def _unpause(operation: Operation) -> None:
    operation.pause_requested = False
    if operation.state == OperationState.PAUSED:
        operation.state, operation.due_at = OperationState.RUNNING, timezone.now()
        operation.progressed_at = timezone.now()
        transaction.on_commit(lambda: dispatch.wake(operation))
    operation.save(update_fields=["pause_requested", "cancel_requested", "state", "due_at", "progressed_at"])
