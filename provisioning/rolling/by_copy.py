"""A version change by copy: a stand-in on the other version follows the database, and then takes over."""

import time

from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.databases import scratch
from provisioning.databases.workflows import CREATE, CreateParams
from provisioning.domain.checks import first_failure
from provisioning.domain.grants import ALL
from provisioning.engine import queue
from provisioning.engine.outcomes import Ask, Call, Done, Fail, Next, Outcome, Wait, refused
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step, with_undo
from provisioning.imports import following
from provisioning.imports.jobs.types import CUT_OVER
from provisioning.models import Database, Deployment, Host, Operation, OperationKind, Rights
from provisioning.rolling import canary, copy_checks, finish, preflight
from provisioning.rolling.params import ChangeVersionParams
from provisioning.rolling.rules import forecast
from provisioning.rolling.state import Roll, RollState, home
from provisioning.runtime import jobs
from provisioning.switchover import live, prepare, switch
from provisioning.switchover.jobs.types import FOLLOW, Nothing
from provisioning.switchover.state import SwitchState, new_stand_in
from provisioning.users.connection_strings import connection_uri

# Longer than a step sleeps in place, so that a copy of hours holds no thread.
POLL_SECONDS = 2
BRISK_FOR_SECONDS = 30
READER = "copy-reader"


def tasks(raise_term: Task) -> list[Task]:
    delete_copy = Task(scratch.delete_copy)
    work = [Task(create), Task(follow), raise_term, Task(start_canary), Task(stop_following), Task(take_over)]
    return [*with_undo(work, Task(stop_job), delete_copy), delete_copy]


def copy_uri(operation: Operation) -> str | None:
    """Returns a connection string that can only read the copy, while that waits for its cutover."""
    if not (operation.is_by_copy and operation.awaiting == "cut_over"):
        return None
    making = operation.children.select_related("database").filter(kind=OperationKind.CREATE).first()
    return connection_uri(making.database) if making else None


@step("copy_create", deadline=jobs.deadline)
def create(run: Run) -> Outcome:
    operation, version = run.operation, Roll(run).hop.version
    run.begin("create", forecast.create_title(version))
    if not scratch.child(run, OperationKind.CREATE):
        try:
            with run.fenced():
                copy = new_stand_in(operation.database, version, options=operation.deployment.options)
                # Only the follower may change it, so neither its user nor a TTL does.
                copy.users.update(username=READER, rights=Rights.READ, databases=[ALL])
                guards = {"expiry_paused_at": timezone.now(), "allow_list": operation.database.allow_list}
                Database.objects.filter(pk=copy.pk).update(**guards)
                queue.add(CREATE, copy, "Create the copy", CreateParams(), parent=operation)
        except Refusal as refusal:
            return refused(str(refusal))
    return prepare.cancelled(run) or scratch.await_copy(run)


def _watch(run: Run) -> Nothing | Outcome:
    outcome = prepare.cancelled(run) or following.watch(run, FOLLOW, lambda: live.following_args(run))
    return refused(outcome.reason) if isinstance(outcome, Fail) else outcome


@step("copy_follow", on=home, deadline=jobs.deadline)
def follow(run: Run) -> Outcome:
    state = Roll(run).state
    if not state.is_copied:
        run.begin("copy", forecast.COPY_TITLE)
    if isinstance(outcome := _watch(run), Done | Fail):
        return outcome
    state.is_copied |= (run.operation.progress or {}).get("phase") == "following"
    if isinstance(outcome, Wait) and not state.is_copied:
        seconds = 0.2 if run.waited < BRISK_FOR_SECONDS else POLL_SECONDS
        return Wait(outcome.reason, seconds, outcome.is_progressing)
    run.begin("follow", "Follow the database's changes")
    if run.is_approved or not ChangeVersionParams.of(run.operation).await_cut_over:
        return Next(check_again)
    return Ask("the copy is up to date, and takes over when you cut over", "Cut over", POLL_SECONDS)


@step("copy_check_again", on=home, overdue=lambda run, reason: refused(reason))
def check_again(run: Run) -> Outcome:
    """The copy may have taken days."""
    roll = Roll(run)
    if isinstance(outcome := _watch(run), Done | Fail):
        return outcome
    seen = roll.observe(thorough=True)
    preflight.store_checks(run, checks := copy_checks.run(roll.deployment, seen, roll.hop.version))
    if failure := first_failure(checks):
        return Wait(failure.detail.rstrip("."), 1, is_progressing=roll.is_catching_up)
    if build := seen.oldest_build:
        return Wait(f"an index is being built on {build.namespace}", POLL_SECONDS, is_progressing=True)
    return Done()


@step("copy_start_canary", on=home, overdue=lambda run, reason: refused(reason))
def start_canary(run: Run) -> Outcome:
    roll = Roll(run)
    return prepare.cancelled(run) or canary.ensure_started(roll, roll.observe()) or Done()


@step("copy_stop_following", on=home, deadline=jobs.deadline)
def stop_following(run: Run) -> Outcome:
    run.begin("follow", "Follow the database's changes")
    if isinstance(outcome := _watch(run), Nothing):
        run.lease.row.update(progress=None)
        return Done()
    if (folder := jobs.job_of(run.operation.pk).folder).exists():
        (folder / CUT_OVER).touch()
    return outcome


@step("copy_take_over")
def take_over(run: Run) -> Outcome:
    queue_of_follower = Roll(run).state.home
    host = next(host for host in Host.objects.all() if host.queue == queue_of_follower)
    return Call([Task(switch.begin, SwitchState(follows_on=host.pk, once_open=record_switch.name))])


@step("copy_record_switch", on=home, overdue=lambda run, reason: Done())
def record_switch(run: Run) -> Outcome:
    """Ends the canary before the old files' backup, which can take hours."""
    roll = Roll(run)
    # The new set's election has the old set's term, so the terms do not count it.
    roll.state.first_term = roll.observe().term - 1
    with run.fenced():
        rows = Deployment.objects.filter(pk=roll.deployment.pk)
        rows.update(previous_version=roll.state.from_version, attempted_fcv="")
        roll.state.ended_at = roll.state.ended_at or time.time()
    canary.suspend(roll)
    return Done()


@step("copy_stop_job", on=home, overdue=lambda run, reason: Done())
def stop_job(run: Run) -> Outcome:
    jobs.clear(run.operation.pk)
    return Done()


@step("copy_end", on=home)
def end(run: Run[RollState]) -> Outcome:
    state, result = run.state, run.memory.returned
    state.verdict, state.ended_at = state.verdict or result, state.ended_at or time.time()
    run.memory.is_ending = True
    return Next(finish.finish)
