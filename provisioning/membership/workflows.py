"""The first and the last step of every change of shape."""

from django.conf import settings

from controlplane.refusals import Refusal
from provisioning.domain.checks import first_failure
from provisioning.domain.cluster import ROUTERS
from provisioning.domain.text import sentence
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait, refused
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership import move, preflight
from provisioning.membership.state import Reshaping
from provisioning.models import DeploymentState, OperationKind, OperationState
from provisioning.rolling.preflight import CHECK_TITLE, PATIENCE_SECONDS


def _refuse(run: Run, reason: str) -> Fail:
    return refused(reason)


@step(_refuse, lambda run: min(PATIENCE_SECONDS, settings.MEMBER_DEADLINE_SECONDS))
def shape_check(run: Run) -> Outcome:
    shaping, operation = Reshaping(run), run.operation
    if shaping.deployment.state != DeploymentState.READY:
        return Fail("The database could not be created.")
    run.begin("check", CHECK_TITLE)
    seen = shaping.roll.observe(thorough=True)
    try:
        plan = preflight.plan(shaping.deployment, operation.kind, operation.params, seen)
    except Refusal as refusal:
        return _refuse(run, str(refusal))
    with run.fenced():
        run.lease.row.update(checks=[check.as_json() for check in plan.checks])
        shaping.memory["served_by"] = _serving(shaping)
    if failure := first_failure(plan.checks):
        return Wait(failure.detail, 0.5)
    run.end()
    return shaping.follow(plan.tasks)


@step(lambda run, reason: Fail(sentence(reason)))
def shape_end(run: Run) -> Outcome:
    shaping = Reshaping(run)
    with run.fenced():
        shaping.deployment.members.update(planned_restart_at=None)
    if run.operation.kind == OperationKind.MOVE_MEMBER:
        move.call_next()
    if shaping.is_undoing:
        memory = shaping.memory
        return Done(OperationState(memory["state"]), f"{memory['failure']} {memory['leaves']}")
    return Done(reason=_news(shaping))


def _serving(shaping: Reshaping) -> list[str]:
    return [member.address for member in shaping.deployment.entrances]


def _news(shaping: Reshaping) -> str:
    if shaping.run.operation.kind == OperationKind.CONVERT:
        return (
            f"Reads and writes paused for {shaping.memory['pause_seconds']:.1f} s. The connection string has "
            "changed: give your application the new one, from the Overview tab."
        )
    if shaping.part == ROUTERS:
        return move.NEW_ROUTER
    if _serving(shaping) != shaping.memory["served_by"]:
        return (
            "The connection string lists other hosts now. Running applications follow by themselves; give "
            "them the new one before its old hosts are all gone."
        )
    return ""
