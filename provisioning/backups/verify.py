"""Test restores and downloads: each opens a backup on a scratch server, and leaves the members alone."""

from datetime import datetime

from django.utils import timezone
from msgspec import to_builtins

from controlplane.times.moments import shown
from provisioning.backups import locations, policies, recovery, replays
from provisioning.backups.jobs.types import DOWNLOAD, DRILL, DownloadResult, DrillResult, RecoveryArgs
from provisioning.backups.rules.window import TICK
from provisioning.domain import cluster
from provisioning.domain.text import by_database, megabytes, sentence
from provisioning.drivers.job_types import JobType, Result
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, OnHost, Outcome, Wait, overdue
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Backup, OperationState
from provisioning.runtime import jobs

DAMAGE = ("backup_damaged", "check_failed", "files_refused")


class DrillState(State):
    # The time that it replays to. It is chosen once, since the capture goes on.
    is_chosen: bool = False
    until: datetime | None = None
    # What was found in each part of a cluster so far. They are tested one after the other.
    checked: dict[str, str] = {}


def _overdue(run: Run, reason: str) -> Outcome:
    return Fail(sentence(overdue(reason)))


def _backup(run: Run) -> Backup | Outcome:
    return (
        Done(OperationState.CANCELLED)
        if run.operation.cancel_requested
        else recovery.backup_of(run.operation)
    )


def _read(
    run: Run, job_type: JobType[RecoveryArgs, Result], backup: Backup, until: datetime | None = None
) -> Result | Outcome:
    if run.operation.queue != (queue := locations.reading_queue(backup, run.operation.deployment)):
        return OnHost(queue)
    if outcome := recovery.install_binaries(run, backup, until):
        return outcome
    memory_mb = run.operation.deployment.memory_mb
    result = jobs.follow(run, job_type, lambda: recovery.recovery_args(backup, memory_mb, until), backup.part)
    if isinstance(result, Fail) and result.code in DAMAGE:
        with run.fenced():
            policies.record_restore_test(backup, is_sound=False)
    return result


@step("drill_run", deadline=jobs.deadline, overdue=_overdue)
def drill(run: Run[DrillState]) -> Outcome:
    if not isinstance(backup := _backup(run), Backup):
        return backup
    until = _replay_end(run, backup)
    checked = run.state.checked
    for each in backup.parts or [backup]:
        if each.part in checked:
            continue
        if not isinstance(result := _read(run, DRILL, each, until), DrillResult):
            return result
        if result.unreplayable is not None:
            return _retry_or_blame_oplog(run, each, result.unreplayable, result.cause.rstrip("."))
        with run.fenced():
            checked[each.part] = result.checked
        jobs.clear(run.operation.pk, each.part)
    found = by_database({part: checked[part] for part in cluster.in_order(checked) if part != cluster.CONFIG})
    with run.fenced():
        run.end(f"Replayed the oplog to {shown(until)}. {found}" if until else found)
        if until:
            replayed = backup.database.oplog_slices.filter(
                last__gt=backup.position, last_at__lte=until + TICK
            )
            replayed.filter(is_damaged=True).update(is_damaged=False)
        policies.record_restore_test(backup, is_sound=True)
    return Done()


def _replay_end(run: Run[DrillState], backup: Backup) -> datetime | None:
    """Returns the latest time that a point-in-time restore would use this backup for."""
    if not run.state.is_chosen:
        later = backup.database.backups.sound().filter(created_at__gt=backup.created_at).last()
        limit = (later and later.consistent_at) or timezone.now()
        until = None if locations.agent_storing(backup) else replays.last_moment(backup, limit)
        with run.fenced():
            run.state.is_chosen, run.state.until = True, until
    return run.state.until


def _retry_or_blame_oplog(run: Run, backup: Backup, position: int, cause: str) -> Outcome:
    """Retries a failed replay, since the host may be the cause. After the last try it blames the oplog."""
    if not (failure := jobs.try_again(run, jobs.RetryableError(cause), backup.part)):
        return Wait(f"trying again, because {cause}", 1)
    with run.fenced():
        policies.mark_unreplayable(backup, position)
    return Fail(
        f"{failure.reason} Point-in-time restore is not possible from that point until the next backup."
    )


@step("download_prepare", deadline=jobs.deadline, overdue=_overdue)
def prepare_download(run: Run) -> Outcome:
    if not isinstance(backup := _backup(run), Backup):
        return backup
    if failure := recovery.why_scattered(backup):
        return failure
    if not isinstance(result := _read(run, DOWNLOAD, backup), DownloadResult):
        return result
    with run.fenced():
        run.end(f"{megabytes(result.bytes)}, ready to download on the Backups page.")
        Backup.objects.filter(pk=backup.pk).update(download=to_builtins(result))
    return Done()
