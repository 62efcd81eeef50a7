"""The steps that record the application's reads and replay them. One job does the work: see jobs/reads.py."""

from django.db.models import Q

from controlplane.times.durations import duration
from insights.as_customer import reader_on
from insights.indexes.counters import data_members
from insights.rehearsal import copy_steps, loans
from insights.rehearsal.jobs.types import READS, ReadsArgs, Signal
from insights.rehearsal.params import RehearsalParams
from insights.rehearsal.rules.report import Report
from provisioning.databases import scratch
from provisioning.domain.encoding import to_builtins
from provisioning.drivers import contents
from provisioning.drivers.connections import connected
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import BackupState, OperationKind, OperationState
from provisioning.runtime import jobs, members

SPARE_SECONDS = 600
LOST = "The process that held the recorded reads was ended, so they were not compared. Rehearse again."
# Operations that copy a member's files, `system.profile` among them.
TAKES_BACKUP = Q(backups__state=BackupState.TAKING) | Q(
    kind__in=(OperationKind.BACKUP, OperationKind.CHANGE_VERSION, OperationKind.FINALIZE_VERSION)
)


def _record_deadline(run: Run) -> float:
    return RehearsalParams.of(run.operation).record_seconds + SPARE_SECONDS


@step("rehearsal_record", deadline=_record_deadline, overdue=copy_steps.fail_overdue)
def record(run: Run) -> Outcome:
    if run.operation.cancel_requested:
        return Done(OperationState.CANCELLED)
    job, params = jobs.job_of(run.operation.pk), RehearsalParams.of(run.operation)
    backup = run.operation.deployment.operations.active().filter(TAKES_BACKUP).first()
    if not job.has_args:
        # Once the profilers are borrowed, it is the backup that waits.
        if backup and not loans.has_borrowed(run.operation):
            return Wait(f"another operation has to end first: {backup.title}", 1, is_progressing=True)
        run.begin("record", f"Record the application's reads for {duration(params.record_seconds)}")
        jobs.watch(run, READS, lambda: _args(run))
    elif backup:
        Signal.BACKUP_BEGINS.send(job)
    return _until(run, Signal.RECORDED)


def _args(run: Run) -> ReadsArgs:
    database, copy = run.operation.database, scratch.copy_of(run)
    _keep_reads_out_of_log(run)
    reader = reader_on(copy, data_members(copy)[0].address)
    access, (profilers, notes) = members.access(database.deployment), loans.borrow(run)
    if not database.is_sandbox and contents.databases(members.leader(copy.deployment), copy.namespace)[1:]:
        notes = [
            *notes,
            f"Only reads in {database.namespace} were recorded, and none in the other databases.",
        ]
    return ReadsArgs(
        key=access.key,
        ca_file=access.ca_file,
        namespace=database.namespace,
        seconds=RehearsalParams.of(run.operation).record_seconds,
        profilers=profilers,
        notes=notes,
        copy_address=reader.address,
        copy_login=dict(reader.login),
    )


def _keep_reads_out_of_log(run: Run) -> None:
    """The copy would log a slow read with its values. This lasts until the member restarts."""
    copy = scratch.copy_of(run)
    with connected(members.endpoint(copy.deployment, data_members(copy)[0].address)) as client:
        client[copy.namespace].command({"profile": 0, "slowms": 2**31 - 1, "filter": "unset"})


def _follow(run: Run) -> Report | Outcome:
    """Follows the job, and never starts it again: the consent was for one recording."""
    if run.operation.cancel_requested:
        return Done(OperationState.CANCELLED)
    if not jobs.job_of(run.operation.pk).has_args:
        return Fail(LOST)
    ending = jobs.watch(run, READS, lambda: _args(run))
    return Fail(LOST) if isinstance(ending, jobs.RetryableError) else ending


def _until(run: Run, signal: Signal) -> Outcome:
    outcome = _follow(run)
    assert not isinstance(outcome, Report)
    return Done() if isinstance(outcome, Wait) and signal.was_sent(jobs.job_of(run.operation.pk)) else outcome


@step("rehearsal_replay_before", deadline=jobs.deadline, overdue=copy_steps.fail_overdue)
def replay_before(run: Run) -> Outcome:
    if not (run.line and run.line.name == "replay"):
        loans.release(run.operation)
    run.begin("replay", f"Replay the reads on the copy, on {RehearsalParams.of(run.operation).from_version}")
    return _until(run, Signal.REPLAYED)


@step("rehearsal_replay_after", deadline=jobs.deadline, overdue=copy_steps.fail_overdue)
def replay_after(run: Run) -> Outcome:
    operation, job = run.operation, jobs.job_of(run.operation.pk)
    run.begin("compare", f"Replay the reads on {RehearsalParams.of(operation).version}, and compare")
    if job.has_args and not Signal.CHANGED.was_sent(job):
        _keep_reads_out_of_log(run)
        Signal.CHANGED.send(job)
    if not isinstance(report := _follow(run), Report):
        return report
    with run.fenced():
        operation.refresh_from_db(fields=["result"])
        run.lease.row.update(result=operation.result | {"reads": to_builtins(report)})
    return Done(reason=f"{report.summary} {copy_steps.time_taken(operation.result)}")


# If it cannot finish, the host removes the job, and `loans.release_overdue` returns the profilers.
@step("rehearsal_forget", overdue=lambda run, reason: Done())
def forget(run: Run) -> Outcome:
    run.memory.is_ending = True
    run.begin("forget", "Discard the recorded reads")
    jobs.clear(run.operation.pk)
    loans.release(run.operation)
    return Done()
