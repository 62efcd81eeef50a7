"""The steps of a rehearsal, which waits for three child operations on a copy: restore, change, delete."""

from typing import Any

from controlplane.times.durations import duration
from insights.rehearsal.params import RehearsalParams
from provisioning.databases.scratch import await_child, await_copy, child, copy_of
from provisioning.domain.text import sentence
from provisioning.engine import queue
from provisioning.engine.outcomes import Done, Fail, Outcome, overdue
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.engine.workflows import Params, Workflow
from provisioning.models import Operation, OperationState
from provisioning.rolling.params import ChangeVersionParams, RestartParams
from provisioning.rolling.workflows import CHANGE_VERSION, RESTART
from provisioning.runtime import jobs


def fail_overdue(run: Run, reason: str) -> Fail:
    return Fail(sentence(overdue(reason)))


@step("rehearsal_restore", deadline=jobs.deadline, overdue=fail_overdue)
def await_restore(run: Run) -> Outcome:
    run.begin("restore", "Restore the newest backup to a scratch deployment")
    return await_copy(run)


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
        if not (change := child(run, workflow.kind)):
            change = queue.add(workflow, copy_of(run), title, given, parent=run.operation)
    if outcome := await_child(run, change):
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
