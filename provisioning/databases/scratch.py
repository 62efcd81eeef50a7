"""Steps and helpers for an operation that works with a scratch copy, which a child operation makes."""

from provisioning.databases import deletion
from provisioning.engine import progress
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Database, Operation, OperationKind, OperationState


def child(run: Run, kind: OperationKind) -> Operation | None:
    return run.operation.children.select_related("database").filter(kind=kind).first()


def _making(run: Run) -> Operation:
    return run.operation.children.select_related("database").get(kind__in=deletion.MAKING_SCRATCH)


def copy_of(run: Run) -> Database:
    return _making(run).database


def await_child(run: Run, operation: Operation) -> Outcome | None:
    if run.operation.cancel_requested:
        return Done(OperationState.CANCELLED)
    if operation.is_finished:
        return None
    outlook = progress.outlook(operation)
    run.measure(outlook.fraction, is_steady=False, seconds_left=outlook.seconds_left)
    if line := operation.steps.last():
        return Wait(f"on the copy: {line.title}", 0.3)
    return Wait(operation.reason.removeprefix("Waiting: ") or "it is starting", 0.3)


def await_copy(run: Run) -> Outcome:
    if outcome := await_child(run, making := _making(run)):
        return outcome
    if making.state != OperationState.SUCCEEDED:
        return Fail(f"The copy could not be made. {making.reason}")
    return Done()


@step("rehearsal_tidy", overdue=lambda run, reason: Done())
def delete_copy(run: Run) -> Outcome:
    run.memory.is_ending = True
    if not run.operation.children.filter(kind__in=deletion.MAKING_SCRATCH).exists():
        return Done()
    run.begin("remove", "Delete the temporary deployment")
    with run.fenced():
        removal = child(run, OperationKind.DELETE) or deletion.discard_scratch(copy_of(run), run.operation)
    return Done() if removal.is_finished else Wait("the copy is being deleted", 0.2)
