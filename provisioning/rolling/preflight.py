"""Before anything is touched: the live checks, the programs, a trial start, and a backup if need be."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from django.conf import settings
from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.backups import take
from provisioning.domain.checks import Check, Result, first_failure
from provisioning.engine.outcomes import Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import DeploymentState, Host, Occasion, OperationKind, OperationState
from provisioning.rolling.plans import descends, itinerary
from provisioning.rolling.state import Roll
from provisioning.runtime import host_checks, hosts

CHECK_TITLE = "Run the pre-flight checks"
# Long enough for an election, or for a crashed member to be started again.
PATIENCE_SECONDS = 30
TOO_LATE = "Its maintenance window closed before it could begin. No member was touched."


def refuse(run: Run, reason: str) -> Next:
    return Roll(run).refuse(reason)


def _cancelled(roll: Roll) -> Next | None:
    if roll.operation.cancel_requested:
        return roll.end(OperationState.CANCELLED, "No member was touched.")
    return None


def _too_late(roll: Roll) -> Next | None:
    begin_by = roll.operation.params.get("begin_by")
    if begin_by and timezone.now() > datetime.fromisoformat(begin_by):
        return roll.end(OperationState.CANCELLED, TOO_LATE)
    return None


def too_late_to_move(roll: Roll) -> Next | None:
    """Only before the first move. One that raises the FCV has begun earlier, with its backup."""
    is_on_the_way = roll.memory.get("moves") or roll.deployment.version != roll.operation.params.get("from")
    return None if is_on_the_way or roll.raises_fcv else _too_late(roll)


def _keep(run: Run, checks: Sequence[Check]) -> None:
    kept = {check["name"]: check for check in run.operation.checks}
    run.operation.checks = list((kept | {check.name: check.as_json() for check in checks}).values())
    with run.fenced():
        run.lease.row.update(checks=run.operation.checks)


@step(refuse, lambda run: min(PATIENCE_SECONDS, settings.MEMBER_DEADLINE_SECONDS))
def roll_check(run: Run) -> Outcome:
    roll = Roll(run)
    if roll.deployment.state != DeploymentState.READY:
        return Fail("The database could not be created.")
    if cancelled := _cancelled(roll):
        return cancelled
    run.begin("check", CHECK_TITLE)
    seen = roll.observe(thorough=True)
    try:
        plan = itinerary(roll.deployment, OperationKind(roll.operation.kind), roll.operation.params, seen)
    except Refusal as refusal:
        return roll.refuse(str(refusal))
    _keep(run, plan.checks)
    if failure := first_failure(plan.checks):
        return roll.refuse(failure.detail) if failure.name == "path" else Wait(failure.detail, 0.5)
    if plan.restarts and (problem := roll.why_out_of_reach):
        return Wait(problem, 0.5)
    run.memory.update(
        hops=[asdict(hop) for hop in plan.hops],
        generation=plan.generation,
        vacate=plan.vacate,
        mending=plan.mending,
        descends=descends(roll.deployment, plan.hops[0].version),
    )
    return roll.go("roll_install") if plan.restarts else _set_out(roll)


@step(refuse, lambda run: hosts.INSTALL_DEADLINE_SECONDS)
def roll_install(run: Run) -> Outcome:
    roll = Roll(run)

    def install_all(host: Host) -> Outcome | None:
        # The present version too: a rollback starts it.
        versions = [*(hop.version for hop in roll.hops), roll.deployment.version]
        return next(filter(None, (hosts.install(run, version) for version in versions)), None)

    outcome = _cancelled(roll) or hosts.on_each_host(run, install_all) or roll.go("roll_trial")
    return roll.refuse(outcome.reason) if isinstance(outcome, Fail) else outcome


@step(refuse)
def roll_trial(run: Run) -> Outcome:
    roll = Roll(run)

    def try_all(host: Host) -> Outcome | None:
        run.begin("check", CHECK_TITLE)
        checks = host_checks.host_checks(roll.deployment, [roll.spec_of(hop) for hop in roll.hops])
        _keep(run, checks)
        failure = next((check for check in checks if check.result != Result.PASSED), None)
        return roll.refuse(failure.detail) if failure else None

    return _cancelled(roll) or hosts.on_each_host(run, try_all) or _set_out(roll)


def _set_out(roll: Roll) -> Next:
    if roll.raises_fcv and (late := _too_late(roll)):
        return late
    if roll.operation.params.get("take_backup") and roll.raises_fcv:
        return take.begin(roll.run, Occasion.BEFORE_CHANGE, "roll_next_hop", "roll_unbacked")
    return roll.go("roll_next_hop")


@step(refuse)
def roll_unbacked(run: Run) -> Outcome:
    cause = f"The backup that comes first failed. {take.failure_of(run)} Mend that, or decline the backup."
    return _cancelled(Roll(run)) or refuse(run, cause)
