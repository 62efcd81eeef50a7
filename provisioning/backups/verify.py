"""Drills and downloads: each opens a backup on a scratch server, and leaves the members alone."""

from datetime import datetime

from django.utils import timezone
from msgspec import to_builtins

from provisioning.backups import locations, recovery, replays, schedule
from provisioning.backups.jobs.types import DOWNLOAD, DRILL, DownloadResult, DrillResult, RecoveryArgs
from provisioning.backups.rules.window import TICK
from provisioning.domain.moments import shown
from provisioning.domain.text import megabytes, sentence
from provisioning.drivers.job_types import JobType, Result
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Backup, OperationState
from provisioning.runtime import jobs

DAMAGE = ("backup_damaged", "check_failed", "files_refused")


def _overdue(run: Run, reason: str) -> Outcome:
    return Fail(sentence(f"The deadline passed: {reason}"))


def _backup(run: Run) -> Backup | Outcome:
    """The operation's, once the step is on a host that can read it."""
    operation = run.operation
    if operation.cancel_requested:
        return Done(OperationState.CANCELLED)
    if not isinstance(backup := recovery.backup_of(operation), Backup):
        return backup
    if operation.queue != (queue := locations.reading_queue(backup, operation.deployment)):
        return Next(operation.step, queue)
    return backup


def _read(
    run: Run, job_type: JobType[RecoveryArgs, Result], backup: Backup, until: datetime | None = None
) -> Result | Outcome:
    if outcome := recovery.install_programs(run, backup, until):
        return outcome
    memory_mb = run.operation.deployment.memory_mb
    result = jobs.follow(run, job_type, lambda: recovery.recovery_args(backup, memory_mb, until))
    if isinstance(result, jobs.Refused) and result.code in DAMAGE:
        with run.fenced():
            schedule.note_proof(backup, is_sound=False)
    return result


@step(_overdue, lambda run: jobs.DEADLINE_SECONDS)
def drill_run(run: Run) -> Outcome:
    if not isinstance(backup := _backup(run), Backup):
        return backup
    until = _replay_end(run, backup)
    if not isinstance(result := _read(run, DRILL, backup, until), DrillResult):
        return result
    if result.unreplayable is not None:
        return _doubt_oplog(run, backup, result.unreplayable, result.cause.rstrip("."))
    with run.fenced():
        run.end(f"Replayed the oplog to {shown(until)}. {result.checked}" if until else result.checked)
        if until:
            replayed = backup.database.oplog_slices.filter(
                last__gt=backup.position, last_at__lte=until + TICK
            )
            replayed.filter(is_damaged=True).update(is_damaged=False)
        schedule.note_proof(backup, is_sound=True)
    return Done()


def _replay_end(run: Run, backup: Backup) -> datetime | None:
    """The last time that is restored from this backup. It is kept, since the capture goes on."""
    if "until" not in run.memory:
        later = backup.database.backups.sound().filter(created_at__gt=backup.created_at).last()
        limit = (later and later.consistent_at) or timezone.now()
        until = None if locations.agent_keeping(backup) else replays.last_moment(backup, limit)
        with run.fenced():
            run.memory["until"] = until and until.isoformat()
    return run.memory["until"] and datetime.fromisoformat(run.memory["until"])


def _doubt_oplog(run: Run, backup: Backup, position: int, cause: str) -> Outcome:
    """Once, the cause can be the host. Every time, it is the oplog."""
    if not (failure := jobs.try_again(run, jobs.RetryableError(cause))):
        return Wait(f"trying again, because {cause}", 1)
    with run.fenced():
        schedule.note_unreplayable(backup, position)
    return Fail(f"{failure.reason} The times from there to the next backup cannot be restored.")


@step(_overdue, lambda run: jobs.DEADLINE_SECONDS)
def download_prepare(run: Run) -> Outcome:
    if not isinstance(backup := _backup(run), Backup):
        return backup
    if not isinstance(result := _read(run, DOWNLOAD, backup), DownloadResult):
        return result
    with run.fenced():
        run.end(f"{megabytes(result.bytes)}, ready on the Backups tab.")
        Backup.objects.filter(pk=backup.pk).update(download=to_builtins(result))
    return Done()
