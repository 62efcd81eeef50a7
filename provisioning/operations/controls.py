"""Pausing, resuming and cancelling an operation."""

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.models import User
from controlplane.refusals import Conflict
from provisioning.engine import dispatch, queue
from provisioning.models import Operation, OperationState
from provisioning.models.operations import CREATES


def _locked(operation: Operation) -> Operation:
    return Operation.objects.select_for_update(no_key=True).get(pk=operation.pk)


def _refusal(operation: Operation, verb: str) -> Conflict:
    if operation.is_finished:
        cause = f"it has ended ({operation.get_state_display().lower()})"
    elif operation.cancel_requested or operation.memory.get("ending"):
        cause = "it is already rolling back or ending"
    elif verb == "resume":
        cause = "it is not paused"
    elif operation.kind in CREATES:
        cause = "it is making a database; delete that instead"
    else:
        cause = f"“{operation.get_kind_display()}” cannot be stopped halfway"
    return Conflict(f"cannot_{verb}", f"Cannot {verb} this operation: {cause}.")


@transaction.atomic
def pause(user: User, operation: Operation) -> Operation:
    """It pauses once the member in hand is back, never with one stopped."""
    operation = _locked(operation)
    if operation.can_resume:
        return operation
    if not operation.can_pause:
        raise _refusal(operation, "pause")
    operation.pause_requested = True
    operation.save(update_fields=["pause_requested"])
    operation.tell("operation.paused", f"Paused: {operation.title}.", user)
    return operation


@transaction.atomic
def resume(user: User, operation: Operation) -> Operation:
    operation = _locked(operation)
    if not operation.can_resume:
        raise _refusal(operation, "resume")
    _unpause(operation)
    operation.tell("operation.resumed", f"Resumed: {operation.title}.", user)
    return operation


@transaction.atomic
def cancel(user: User, operation: Operation) -> Operation:
    """One that has begun is rolled back."""
    operation = _locked(operation)
    if operation.cancel_requested and not operation.is_finished:
        return operation
    if not operation.can_cancel:
        raise _refusal(operation, "cancel")
    operation.tell("operation.cancel_requested", f"Asked to cancel: {operation.title}.", user)
    if operation.state == OperationState.QUEUED:
        queue.abort(operation, "It had not started.")
    else:
        operation.cancel_requested = True
        _unpause(operation)
    return operation


def _unpause(operation: Operation) -> None:
    operation.pause_requested = False
    if operation.state == OperationState.PAUSED:
        operation.state, operation.due_at = OperationState.RUNNING, timezone.now()
        operation.progressed_at = timezone.now()
        transaction.on_commit(lambda: dispatch.wake(operation))
    operation.save(update_fields=["pause_requested", "cancel_requested", "state", "due_at", "progressed_at"])
