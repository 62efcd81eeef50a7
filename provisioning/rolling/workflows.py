"""The five kinds of roll. They differ only in their hops and their goal, which `plans` works out.

Only `decide` pauses, rolls back or ends a hop, so no member is left half restarted.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from controlplane.refusals import Refusal
from provisioning.domain import open_work
from provisioning.domain.checks import first_failure
from provisioning.domain.route import Hop
from provisioning.drivers import replication
from provisioning.engine import progress
from provisioning.engine.outcomes import Call, Done, Fail, Next, Outcome, Wait, refused
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.engine.stranded import HOST_LOST
from provisioning.engine.workflows import Cancel, P, Workflow, try_again
from provisioning.models import Deployment, DeploymentState, OperationKind
from provisioning.rolling import by_copy, decide, drain, finish, hops, outlines, plans, preflight
from provisioning.rolling.params import (
    ChangeVersionParams,
    FinalizeParams,
    RestartParams,
    StepDownParams,
    TlsParams,
)
from provisioning.rolling.state import Roll, RollState, home
from provisioning.runtime import loans, members
from provisioning.switchover import prepare, switch


def _tasks(roll: Roll, restarts: bool) -> list[Task]:
    tasks: list[Task] = [Task(preflight.install), Task(preflight.trial)] if restarts else []
    if roll.raises_fcv:
        tasks.append(Task(preflight.back_up))
    for _ in roll.state.hops:
        tasks += [Task(hops.begin_hop), Task(decide.decide)]
    return tasks


def _run_and_finish(tasks: list[Task]) -> Call:
    return Call(tasks, then=finish.finish, otherwise=finish.finish)


def _refuse(run: Run, reason: str) -> Next:
    Roll(run).refuse(reason)
    return Next(finish.finish)


@step("roll_check", deadline=preflight.check_deadline, overdue=_refuse)
def check(run: Run[RollState]) -> Outcome:
    """Runs the live checks, and works out the hops from the members as they are now."""
    roll, state = Roll(run), run.state
    if roll.deployment.state != DeploymentState.READY:
        return Fail("The database could not be created.")
    if preflight.cancelled(roll):
        return Next(finish.finish)
    run.begin("check", preflight.CHECK_TITLE)
    seen = roll.observe(thorough=True)
    try:
        plan = plans.plan_roll(roll.deployment, ROLLS[roll.operation.kind].params.of(roll.operation), seen)
    except Refusal as refusal:
        return _refuse(run, str(refusal))
    if state.repairing:
        # Members are crashing, so only the path has to be sound.
        plan = replace(plan, checks=[check for check in plan.checks if check.name == "path"], repairing=True)
    preflight.store_checks(run, plan.checks)
    if failure := first_failure(plan.checks):
        if failure.name == "path":
            return _refuse(run, failure.detail)
        return Wait(failure.detail, 0.5, is_progressing=roll.is_catching_up)
    if plan.restarts and (problem := roll.why_host_unreachable):
        return Wait(problem, 0.5)
    state.hops, state.generation, state.vacate = plan.hops, plan.generation, plan.vacate
    state.repairing, state.descends = (
        plan.repairing,
        plans.is_downgrade(roll.deployment, plan.hops[0].version),
    )
    with progress.optional(run):
        progress.expect(run, outlines.of_roll(roll, seen, plan.restarts))
    if run.operation.is_by_copy:
        before = [Task(preflight.install), Task(preflight.trial)]
        return Call([*before, *by_copy.tasks(Task(_raise_term))], then=by_copy.end, otherwise=by_copy.end)
    return _run_and_finish(_tasks(roll, plan.restarts))


@step("copy_raise_term", on=home, overdue=lambda run, reason: refused(reason))
def _raise_term(run: Run) -> Outcome:
    """Gives a set that has had only its first election another, since the copy's term has to be lower.

    Drivers would otherwise accept the new primary before it can read their cluster times' keys.
    """
    roll = Roll(run)
    if cancel := prepare.cancelled(run):
        return cancel
    seen = roll.observe()
    if not (primary := seen.primary):
        return Wait("there is no primary")
    if seen.outranking:
        loans.unfreeze(roll.deployment, [member.address for member in seen.outranking])
        return Wait("the member with the highest priority is becoming primary again", 0.5)
    best = max((member.conf.priority for member in seen.others(primary) if member.conf.electable), default=0)
    if seen.term > 1:
        return Done()
    if not best:
        # With no successor only a forced stepdown would work, but a restart brings an election too.
        generation = max(member.generation for member in roll.members) + 1
        state = RollState(is_called=True, hops=[Hop(roll.deployment.version)], generation=generation)
        return Call([Task(_begin_called, state)])
    if best >= primary.conf.priority:
        return Call(stepdown(roll.deployment, "", primary.address, {}))
    # A roll would hand the primary back to it, and then step it down again.
    if work := drain.find(roll.deployment, primary.address, cursors=False):
        return Wait(f"the application has {open_work.count(work)} open")
    run.begin("step_down", f"Step down {primary.address}, which then becomes primary again")
    return Wait(
        replication.step_down(members.endpoint(roll.deployment, primary.address))
        or "a primary is being elected",
        0.5,
    )


@step("roll_called", on=home)
def _begin_called(run: Run[RollState]) -> Outcome:
    return _run_and_finish([Task(decide.decide)])


def stepdown(deployment: Deployment, part: str, vacate: str, back_at: dict[str, float]) -> list[Task]:
    """Returns the tasks of a stepdown, for another workflow to call.

    The primary moves off `vacate` or, if that is empty, to a member of a higher priority.
    """
    state = RollState(
        is_called=True, part=part, hops=[Hop(deployment.version)], vacate=vacate, back_at=back_at
    )
    return [Task(_begin_called, state)]


def _if_stranded(run: Run, cause: str) -> Outcome:
    if run.operation.is_by_copy:
        return switch.if_stranded(run, cause) or try_again(run, cause)
    run.leave_calls()
    with run.fenced():
        run.operation.deployment.members.update(planned_restart_at=None)
    restart = "Once its members are replaced, a restart" if cause == HOST_LOST else "A restart"
    return Fail(f"{cause} {restart} brings every member to {run.operation.deployment.version}.")


def _roll(
    kind: OperationKind, params: type[P], state: Callable[[P], RollState], **traits: Any
) -> Workflow[P]:
    usual: dict[str, Any] = {
        "cancel": Cancel.ALWAYS,
        "can_pause": True,
        "stops_members": True,
        "runs_on_clusters": True,
        "if_stranded": _if_stranded,
    }
    return Workflow(kind, params, lambda _, given: [Task(check, state(given))], **usual | traits)


CHANGE_VERSION = _roll(
    OperationKind.CHANGE_VERSION,
    ChangeVersionParams,
    lambda params: RollState(
        params.from_version,
        params.begin_by,
        bool(params.take_backup),
        is_emergency=params.is_emergency,
        repairing=params.repairing,
    ),
    keeps_connection_string=True,
)
FINALIZE_VERSION = _roll(
    OperationKind.FINALIZE_VERSION,
    FinalizeParams,
    lambda params: RollState(take_backup=bool(params.take_backup)),
    cancel=Cancel.UNTIL_STARTED,
    can_pause=False,
    stops_members=False,
    if_stranded=try_again,
    keeps_connection_string=True,
)
RESTART = _roll(
    OperationKind.RESTART,
    RestartParams,
    lambda params: RollState(options=params.options, choices=params.choices),
)
STEP_DOWN = _roll(
    OperationKind.STEP_DOWN,
    StepDownParams,
    lambda params: RollState(),
    stops_members=False,
    runs_on_clusters=False,
    cluster_refusal="step_down",
    keeps_connection_string=True,
)
CHANGE_TLS = _roll(
    OperationKind.CHANGE_TLS,
    TlsParams,
    lambda params: RollState(accept_disconnects=params.accept_disconnects),
)
ROLLS: dict[str, Workflow[Any]] = {
    workflow.kind: workflow for workflow in (CHANGE_VERSION, FINALIZE_VERSION, RESTART, STEP_DOWN, CHANGE_TLS)
}
