"""The steps before a roll touches a member: install the binaries, try a start, and back up if needed."""

from collections.abc import Sequence

from django.conf import settings

from provisioning.backups import take
from provisioning.domain import findings
from provisioning.domain.checks import Check, Result, first_failure
from provisioning.engine.outcomes import Call, Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Host, Occasion, OperationKind, OperationState
from provisioning.rolling.params import ChangeVersionParams
from provisioning.rolling.state import Roll, home
from provisioning.runtime import host_checks, hosts

CHECK_TITLE = "Run the pre-flight checks"
# Long enough for an election, or for a crashed member to be started again.
CHECK_DEADLINE_SECONDS = 30


def check_deadline(run: Run) -> float:
    return min(CHECK_DEADLINE_SECONDS, settings.MEMBER_DEADLINE_SECONDS)


def _refuse(run: Run, reason: str) -> Done:
    return Roll(run).refuse(reason)


def cancelled(roll: Roll) -> Done | None:
    if roll.operation.cancel_requested:
        return roll.end(OperationState.CANCELLED, "No member was touched.")
    return None


def store_checks(run: Run, checks: Sequence[Check]) -> None:
    kept = {check["name"]: check for check in run.operation.checks}
    run.operation.checks = list((kept | {check.name: check.as_json() for check in checks}).values())
    with run.fenced():
        run.lease.row.update(checks=run.operation.checks)


@step("roll_install", on=home, deadline=hosts.install_deadline, overdue=_refuse)
def install(run: Run) -> Outcome:
    roll = Roll(run)

    def install_all(host: Host) -> Outcome | None:
        # The present version too: a rollback starts it.
        versions = [*(hop.version for hop in roll.state.hops), roll.deployment.version]
        return next(filter(None, (hosts.install(run, version) for version in versions)), None)

    outcome = cancelled(roll) or hosts.on_each_host(run, install_all) or Done()
    return roll.refuse(outcome.reason) if isinstance(outcome, Fail) else outcome


@step("roll_trial", on=home, overdue=_refuse)
def trial(run: Run) -> Outcome:
    roll = Roll(run)

    def try_all(host: Host) -> Outcome | None:
        run.begin("check", CHECK_TITLE)
        specs = [roll.spec_of(hop) for hop in roll.state.hops]
        checks = host_checks.host_checks(roll.deployment, specs, run.operation.is_by_copy)
        store_checks(run, _with_earlier_findings(run, checks))
        if failure := first_failure(check for check in checks if check.name not in findings.ACCEPTABLE):
            return roll.refuse(failure.detail)
        # What would only warn is not waited for: on a large catalogue it may never finish in time.
        needed = (c for c in checks if not (c.name in findings.ACCEPTABLE and _accepts_findings(run)))
        unfinished = next((check for check in needed if check.result == Result.DEFERRED), None)
        return Wait(unfinished.detail.rstrip("."), 1) if unfinished else None

    return cancelled(roll) or hosts.on_each_host(run, try_all) or _refuse_incompatible(roll) or Done()


def _with_earlier_findings(run: Run, checks: Sequence[Check]) -> list[Check]:
    """Adds what the other hosts have found of drivers and features. Only a version change has those."""
    own = [check for check in checks if check.name not in findings.ACCEPTABLE]
    if run.operation.kind != OperationKind.CHANGE_VERSION:
        return own
    earlier = [findings.check_from_json(stored) for stored in run.operation.checks if "findings" in stored]
    answers = [*earlier, *(check for check in checks if check.result != Result.DEFERRED)]
    alike = ([check for check in answers if check.name == name] for name in findings.ACCEPTABLE)
    return own + [findings.combined(group, _accepts_findings(run)) for group in alike if group]


def _accepts_findings(run: Run) -> bool:
    if run.operation.kind != OperationKind.CHANGE_VERSION:
        return False
    # A rehearsal's copy has no application to break, and is there to show what happens.
    return run.operation.database.is_scratch or ChangeVersionParams.of(run.operation).accept_incompatible


def _refuse_incompatible(roll: Roll) -> Done | None:
    """Refuses only once every host has answered, so that the reason names every application."""
    stored = map(findings.check_from_json, roll.operation.checks)
    causes = [c.detail for c in stored if c.name in findings.ACCEPTABLE and c.result == Result.FAILED]
    return roll.refuse(" ".join(causes)) if causes else None


@step("roll_back_up", on=home, overdue=_refuse)
def back_up(run: Run) -> Outcome:
    """Takes a backup before the FCV is raised, unless that was declined."""
    roll = Roll(run)
    if late := roll.cancel_if_too_late():
        return late
    if not roll.state.take_backup:
        return Done()
    return Call(take.tasks(Occasion.BEFORE_CHANGE), otherwise=backup_failed)


@step("roll_unbacked", on=home, overdue=_refuse)
def backup_failed(run: Run) -> Outcome:
    cause = f"The backup before the change failed. {run.memory.returned.reason} Fix that, or skip it."
    return cancelled(Roll(run)) or _refuse(run, cause)
