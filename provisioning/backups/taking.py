"""The backup that an operation is taking: its state, its job's arguments and its row."""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone
from msgspec import to_builtins

from controlplane.accounts.events import record_event
from provisioning.backups import descriptions, key, parts, policies, repositories
from provisioning.backups.jobs.types import (
    FOLLOW,
    BackupArgs,
    BackupResult,
)
from provisioning.domain import choices
from provisioning.domain.spec import Spec
from provisioning.domain.text import megabytes
from provisioning.domain.versions import Series
from provisioning.drivers import checkpoints, oplog
from provisioning.engine.memory import State
from provisioning.engine.run import Run
from provisioning.models import (
    Backup,
    BackupState,
    Member,
    Occasion,
    Topology,
)
from provisioning.runtime import jobs, loans, members

CHECKPOINT_OPTION = "storage.syncPeriodSecs"
SWITCH_BACKUP_DAYS = 7


class OldFiles(State):
    """The files that a member had before a switchover, and what they were written with."""

    folder: str
    spec: Spec
    fcv: str
    stopped_at: datetime


class TakeState(State):
    occasion: Occasion
    # The member whose host runs the job. `address` and `primary` are set only if it runs.
    member: str = ""
    address: str = ""
    primary: str = ""
    version: str = ""
    old_files: OldFiles | None = None
    # How it ends, once it has tidied up.
    checked: str = ""
    failure: str = ""
    code: str = ""
    # Each part of a cluster has a task of its own, which the cluster's task calls.
    part: str = ""
    # Of a part: its oplog positions at or before the cluster's time, and after it.
    marks: tuple[int, int] = (0, 0)


def source_of(run: Run[TakeState]) -> Member:
    return Member.objects.get(pk=run.state.member)


def row_of(run: Run[TakeState]) -> Backup:
    return run.operation.backups.get(state=BackupState.TAKING, part=run.state.part)


def follower_of(part: str) -> str:
    return f"{part}-oplog"


def job_args(run: Run[TakeState]) -> BackupArgs:
    operation, state, source = run.operation, run.state, source_of(run)
    deployment, version = operation.deployment, state.version or source.wanted_version
    facts = {
        "version": version,
        "fcv": deployment.fcv or str(Series.of(version)),
        "options": source.wanted_options,
        "is_replicated": deployment.topology != Topology.STANDALONE,
        "member": source.address,
    }
    if old := state.old_files:
        facts |= {"version": old.spec.version, "fcv": old.fcv, "options": old.spec.options}
    if state.part:
        facts |= {"whole": operation.backups.get(state=BackupState.TAKING, part="").pk}
    if operation.on_sandbox:
        # Its files are those of a new server, with nothing of the source's.
        facts |= {"fcv": str(Series.of(version)), "options": {}, "is_replicated": False}
    key.ensure()
    with run.fenced():
        policies.lock_policy(operation.database)
        owners = {"team_id": operation.team_id, "database": operation.database}
        tried = (
            operation.backups.filter(state=BackupState.TAKING, part=state.part).exclude(repository="").first()
        )
        if tried and (tried.member != source.address or tried.is_repository_closed):
            repositories.release(tried)
        backup, _ = operation.backups.update_or_create(
            state=BackupState.TAKING,
            part=state.part,
            defaults=facts | owners | {"occasion": state.occasion},
        )
        repositories.assign(backup)
    checkpoint_seconds = choices.flat(source.wanted_options).get(CHECKPOINT_OPTION, checkpoints.USUAL_SECONDS)
    if state.address:
        loans.record_paused_checkpoints(run, state.address, checkpoint_seconds)
    if state.part:
        # Before the copy, so that no entry after it is missed.
        position = oplog.committed(members.endpoint(deployment, state.address))
        jobs.watch(
            run, FOLLOW, lambda: parts.follow_args(deployment, backup, position), follower_of(state.part)
        )
    access = members.access(deployment)
    return BackupArgs(
        key=access.key,
        ca_file=access.ca_file,
        member=old.folder if old else state.member,
        address=state.address,
        primary=state.primary,
        source=jobs.access_to(operation.database) if operation.on_sandbox else None,
        namespace=operation.database.namespace,
        version=backup.version,
        backup=str(backup.pk),
        repository=backup.repository,
        checkpoint_seconds=checkpoint_seconds,
        spare_mb=settings.MIN_FREE_DISK_MB,
    )


def filled(run: Run[TakeState], result: BackupResult) -> Backup:
    backup, facts = row_of(run), to_builtins(result)
    facts.pop("checked", None)
    for name, value in (facts | {"consistent_at": datetime.fromisoformat(result.consistent_at)}).items():
        setattr(backup, name, value)
    return backup


def record(run: Run[TakeState], backup: Backup, checked: str = "") -> None:
    operation, state = run.operation, run.state
    backup.state = BackupState.GOOD
    if backup.occasion == Occasion.BEFORE_DELETE:
        backup.kept_until = timezone.now() + timedelta(days=settings.LAST_BACKUP_DAYS)
    if state.old_files:
        backup.consistent_at = state.old_files.stopped_at
        backup.kept_until = timezone.now() + timedelta(days=SWITCH_BACKUP_DAYS)
    key.ensure()
    descriptions.write(backup)
    added = megabytes(backup.stored_bytes)
    with run.fenced():
        policies.lock_policy(operation.database)
        backup.save()
        operation.backups.filter(whole=backup.pk).update(state=BackupState.GOOD)
        policies.replan(operation.database)
        run.lease.row.update(result={"backup": str(backup.pk)})
        run.end(
            f"Backed up the data as of {backup}, which added {added} to the backup store. {checked}".strip()
        )
        state.checked = checked
        record_event(
            operation,
            "backup.taken",
            f"Backed up {operation.database} as of {backup}.",
            backup=str(backup.pk),
        )
