"""The steps of a rehearsal, which waits for three child operations on a copy: restore, change, delete."""

from typing import Any

from insights.rehearsal.params import RehearsalParams
from provisioning.databases import deletion
from provisioning.domain.text import duration, sentence
from provisioning.engine import queue
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait, overdue
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.engine.workflows import Params, Workflow
from provisioning.models import Database, Operation, OperationKind, OperationState
from provisioning.rolling.params import ChangeVersionParams, RestartParams
from provisioning.rolling.workflows import CHANGE_VERSION, RESTART
from provisioning.runtime import jobs


def _child(run: Run, kind: OperationKind) -> Operation | None:
    return run.operation.children.select_related("database").filter(kind=kind).first()


def _restore(run: Run) -> Operation:
    return run.operation.children.select_related("database").get(kind=OperationKind.RESTORE)


def copy_of(run: Run) -> Database:
    return _restore(run).database


def fail_overdue(run: Run, reason: str) -> Fail:
    return Fail(sentence(overdue(reason)))


def _await(run: Run, child: Operation) -> Outcome | None:
    if run.operation.cancel_requested:
        return Done(OperationState.CANCELLED)
    if child.is_finished:
        return None
    line = child.steps.last()
    return Wait(
        f"on the copy: {line.title}" if line else child.reason.removeprefix("Waiting: ") or "it starts", 0.3
    )


@step("rehearsal_restore", deadline=jobs.deadline, overdue=fail_overdue)
def await_restore(run: Run) -> Outcome:
    run.begin("restore", "Restore the newest backup to a scratch deployment")
    if outcome := _await(run, restore := _restore(run)):
        return outcome
    if restore.state != OperationState.SUCCEEDED:
        return Fail(f"The copy could not be made. {restore.reason}")
    return Done()


@step("rehearsal_change", deadline=jobs.deadline, overdue=fail_overdue)
def change_copy(run: Run) -> Outcome:
    params = RehearsalParams.of(run.operation)
    title = f"Change the copy from {params.from_version} to {params.version}"
    workflow: Workflow[Any] = CHANGE_VERSION
    given: Params = ChangeVersionParams(params.version, params.from_version, accept_irreversible=True)
    if params.is_control:
        title, workflow, given = "Restart the copy", RESTART, RestartParams()
    run.begin("change", title)
    with run.fenced():
        if not (change := _child(run, workflow.kind)):
            change = queue.add(workflow, copy_of(run), title, given, parent=run.operation)
    if outcome := _await(run, change):
        return outcome
    result = _result(change)
    with run.fenced():
        run.lease.row.update(result=result)
    if change.state != OperationState.SUCCEEDED:
        ending = change.get_state_display().lower()
        return Fail(f"On the copy, the change ended {ending}. {change.reason}")
    return Done(reason=time_taken(result))


def time_taken(result: dict[str, Any]) -> str:
    return f"On the copy, the change took {duration(result['seconds'])}."


def _result(change: Operation) -> dict[str, Any]:
    took = (
        (change.finished_at - change.started_at).total_seconds()
        if change.finished_at and change.started_at
        else 0
    )
    return {
        "operation": str(change.pk),
        "state": change.state,
        "seconds": round(took, 1),
        "impact": change.impact,
    }


@step("rehearsal_tidy", overdue=lambda run, reason: Done())
def delete_copy(run: Run) -> Outcome:
    run.memory.is_ending = True
    run.begin("remove", "Delete the scratch deployment")
    with run.fenced():
        removal = _child(run, OperationKind.DELETE) or deletion.discard_scratch(copy_of(run), run.operation)
    return Done() if removal.is_finished else Wait("the copy is being deleted", 0.2)
