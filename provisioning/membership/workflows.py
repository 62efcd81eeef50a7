"""Changes of membership. Each checks the set, runs the tasks that `plans` gives, and reports."""

from typing import Any

from controlplane.accounts.events import new_event, record_events
from controlplane.refusals import Refusal
from provisioning.domain.checks import first_failure
from provisioning.domain.cluster import ROUTERS
from provisioning.engine.outcomes import Call, Done, Fail, Next, Outcome, Wait, refused
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.engine.stranded import HOST_LOST
from provisioning.engine.workflows import P, Workflow, try_again
from provisioning.membership import move, preflight
from provisioning.membership.params import (
    AddParams,
    ChangeParams,
    ConvertParams,
    MoveParams,
    RemoveParams,
    ResizeParams,
    ResyncParams,
    part_of,
)
from provisioning.membership.state import Change, ChangeState, MemberTask, its_host
from provisioning.models import DeploymentState, OperationKind
from provisioning.rolling.preflight import CHECK_TITLE, check_deadline
from provisioning.runtime import hosts, quotes

CONVERTED = (
    "is on a replica set now, with transactions and change streams. Its old connection string works until "
    "that one server moves. Give your application the new one, which also keeps working through restarts."
)


@step("shape_check", deadline=check_deadline, overdue=lambda run, reason: refused(reason))
def check(run: Run[ChangeState]) -> Outcome:
    change, operation = Change(run), run.operation
    if change.deployment.state != DeploymentState.READY:
        return Fail("The database could not be created.")
    run.begin("check", CHECK_TITLE)
    seen = change.observe(thorough=True)
    try:
        plan = preflight.plan(change.deployment, CHANGES[operation.kind].params.of(operation), seen)
    except Refusal as refusal:
        return refused(str(refusal))
    with run.fenced():
        run.lease.row.update(checks=[check.as_json() for check in plan.checks])
        run.state.served_by = _seed_addresses(change)
    if failure := first_failure(plan.checks):
        return Wait(failure.detail, 0.5)
    run.end()
    return Call(plan.tasks, then=finish, otherwise=finish)


@step("shape_end", on=hosts.first_host)
def finish(run: Run[ChangeState]) -> Outcome:
    change, state = Change(run), run.state
    with run.fenced():
        change.deployment.members.update(planned_restart_at=None)
        if run.operation.kind == OperationKind.CONVERT and change.deployment.replica_set:
            sandboxes = change.deployment.databases.sandboxes()
            record_events(new_event(each, "sandbox.converted", f"{each} {CONVERTED}") for each in sandboxes)
    if run.operation.kind == OperationKind.MOVE_MEMBER:
        move.schedule_next()
    if change.is_undoing:
        return Done(state.state, f"{state.failure} {state.leaves}")
    return Done(reason=_success_message(change))


def _seed_addresses(change: Change) -> list[str]:
    return [member.address for member in change.deployment.seeds]


def _success_message(change: Change) -> str:
    if change.run.operation.kind == OperationKind.CONVERT and change.deployment.is_shared:
        paused = f"Reads and writes paused for {change.state.pause_seconds:.1f} s."
        return f"{paused} The sandboxes' connection strings still work."
    if change.run.operation.kind == OperationKind.CONVERT:
        return (
            f"Reads and writes paused for {change.state.pause_seconds:.1f} s. "
            "The connection string has changed: give your application the new one, from the Overview page."
        )
    if change.state.part == ROUTERS:
        return move.NEW_ROUTER
    if _seed_addresses(change) != change.state.served_by:
        return (
            "The connection string lists other hosts now. Running applications find them automatically. "
            "Give them the new string before its old hosts are all gone."
        )
    return ""


def _if_stranded(run: Run, cause: str) -> Outcome:
    """Undoes the present task, unless it only has to run on another host."""
    run.leave_calls(keep=1)
    if cause == HOST_LOST and run.step is not check and run.step.on is not its_host:
        return Next(run.step)
    return Change(run).give_up(cause) if isinstance(run.state, MemberTask) else try_again(run, cause)


def _change(kind: OperationKind, params: type[P], on_clusters: bool = True, **traits: Any) -> Workflow[P]:
    return Workflow(
        kind,
        params,
        lambda database, given: [Task(check, ChangeState(part_of(given)))],
        runs_on_clusters=on_clusters,
        cluster_refusal="shape",
        if_stranded=_if_stranded,
        **traits,
    )


CONVERT = _change(
    OperationKind.CONVERT, ConvertParams, on_clusters=False, stops_members=True, quote=quotes.of_new_plan
)
ADD_MEMBER = _change(OperationKind.ADD_MEMBER, AddParams, on_clusters=False)
CHANGE_MEMBER = _change(OperationKind.CHANGE_MEMBER, ChangeParams)
REMOVE_MEMBER = _change(OperationKind.REMOVE_MEMBER, RemoveParams, stops_members=True)
RESYNC_MEMBER = _change(OperationKind.RESYNC_MEMBER, ResyncParams, stops_members=True)
MOVE_MEMBER = _change(OperationKind.MOVE_MEMBER, MoveParams, stops_members=True)
RESIZE_OPLOG = _change(OperationKind.RESIZE_OPLOG, ResizeParams)
CHANGES: dict[str, Workflow[Any]] = {
    workflow.kind: workflow
    for workflow in (
        CONVERT,
        ADD_MEMBER,
        CHANGE_MEMBER,
        REMOVE_MEMBER,
        RESYNC_MEMBER,
        MOVE_MEMBER,
        RESIZE_OPLOG,
    )
}
