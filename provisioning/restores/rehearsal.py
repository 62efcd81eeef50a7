"""A rehearsal follows its children on a scratch database: the restore, the change, and the delete."""

from typing import Any

from provisioning.databases import delete
from provisioning.domain.text import duration, sentence
from provisioning.engine import queue
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait, overdue
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Operation, OperationKind, OperationState
from provisioning.runtime import jobs


def _child(run: Run, kind: OperationKind) -> Operation | None:
    return run.operation.children.select_related("database").filter(kind=kind).first()


def _restore(run: Run) -> Operation:
    return run.operation.children.select_related("database").get(kind=OperationKind.RESTORE)


def _end(run: Run, state: OperationState, reason: str) -> Next:
    run.end(failed=state == OperationState.FAILED)
    run.memory.update(verdict={"state": state, "reason": reason}, ending=True)
    return Next("rehearsal_tidy")


def _overdue(run: Run, reason: str) -> Next:
    return _end(run, OperationState.FAILED, sentence(overdue(reason)))


def _await(run: Run, child: Operation) -> Outcome | None:
    if run.operation.cancel_requested:
        return _end(run, OperationState.CANCELLED, "")
    if child.is_finished:
        return None
    line = child.steps.last()
    return Wait(
        f"on the copy: {line.title}" if line else child.reason.removeprefix("Waiting: ") or "it starts", 0.3
    )


@step(_overdue, lambda run: jobs.DEADLINE_SECONDS)
def rehearsal_restore(run: Run) -> Outcome:
    run.begin("restore", "Restore the newest backup to a scratch deployment")
    if outcome := _await(run, restore := _restore(run)):
        return outcome
    if restore.state != OperationState.SUCCEEDED:
        return _end(run, OperationState.FAILED, f"The copy could not be made. {restore.reason}")
    return Next("rehearsal_change")


@step(_overdue, lambda run: jobs.DEADLINE_SECONDS)
def rehearsal_change(run: Run) -> Outcome:
    params, scratch = run.operation.params, _restore(run).database
    title = f"Change the copy from {params['from']} to {params['version']}"
    run.begin("change", title)
    with run.fenced():
        if not (change := _child(run, OperationKind.CHANGE_VERSION)):
            same = {"version": params["version"], "from": params["from"], "accept_irreversible": True}
            change = queue.add(
                scratch, OperationKind.CHANGE_VERSION, title, "roll_check", same, parent=run.operation
            )
    if outcome := _await(run, change):
        return outcome
    result = _result(change)
    with run.fenced():
        run.lease.row.update(result=result)
    if change.state != OperationState.SUCCEEDED:
        ending = change.get_state_display().lower()
        return _end(run, OperationState.FAILED, f"On the copy, the change ended {ending}. {change.reason}")
    return _end(run, OperationState.SUCCEEDED, f"On the copy, the change took {duration(result['seconds'])}.")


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


def _conclude(run: Run, reason: str = "") -> Done | Fail:
    verdict = run.memory["verdict"]
    return Done(OperationState(verdict["state"]), verdict["reason"])


@step(_conclude)
def rehearsal_tidy(run: Run) -> Outcome:
    run.begin("remove", "Delete the scratch deployment")
    with run.fenced():
        removal = _child(run, OperationKind.DELETE) or delete.discard_scratch(
            _restore(run).database, run.operation
        )
    return _conclude(run) if removal.is_finished else Wait("the copy is being deleted", 0.2)
