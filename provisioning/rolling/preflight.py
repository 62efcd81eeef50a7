"""The steps before a roll touches a member: install the binaries, try a start, and back up if needed."""

from collections.abc import Sequence

from django.conf import settings

from provisioning.backups import take
from provisioning.domain.checks import Check, Result
from provisioning.engine.outcomes import Call, Done, Fail, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Host, Occasion, OperationState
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
        checks = host_checks.host_checks(roll.deployment, [roll.spec_of(hop) for hop in roll.state.hops])
        store_checks(run, checks)
        failure = next((check for check in checks if check.result != Result.PASSED), None)
        return roll.refuse(failure.detail) if failure else None

    return cancelled(roll) or hosts.on_each_host(run, try_all) or Done()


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
    cause = (
        f"The backup that comes first failed. {run.memory.returned.reason} Mend that, or decline the backup."
    )
    return cancelled(Roll(run)) or _refuse(run, cause)
