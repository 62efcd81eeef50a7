"""Prepares to open a stored backup on a scratch server: finds it, installs binaries, builds arguments."""

from datetime import datetime

from django.conf import settings

from provisioning.backups import key, locations, replays
from provisioning.backups.jobs.types import RecoveryArgs, Replay, StoredBackup
from provisioning.engine.outcomes import Fail, Wait
from provisioning.engine.run import Run
from provisioning.models import Backup, Operation
from provisioning.runtime import hosts, members
from provisioning.runtime.params import BackupSource


def recovery_args(backup: Backup, memory_mb: int, until: datetime | None = None) -> RecoveryArgs:
    """Builds the arguments that open the backup, and replay its oplog up to `until`."""
    key.ensure()
    parts = {part.part: (_stored(part), _replay(part, until)) for part in backup.parts}
    return RecoveryArgs(
        backup=_stored(backup),
        replay=_replay(backup, until) if backup.part or (until and not backup.has_parts) else None,
        memory_mb=memory_mb,
        spare_mb=settings.MIN_FREE_DISK_MB,
        parts=parts,
    )


def _replay(backup: Backup, until: datetime | None) -> Replay:
    return replays.replay_to(backup, until) if until else replays.replay_to_whole(backup)


def _stored(backup: Backup) -> StoredBackup:
    return StoredBackup(
        part=backup.part,
        repository=backup.repository,
        folder=backup.folder,
        sha256=backup.sha256,
        version=backup.version,
        fcv=backup.fcv,
        options=backup.options,
        is_replicated=backup.is_replicated,
        collections=backup.collections,
        file_bytes=backup.file_bytes,
        position=backup.oplog[-1][2] if backup.oplog else backup.position,
        namespace=backup.database.namespace,
        suspended_ttls=members.suspended_in(backup.database),
    )


def backup_of(operation: Operation) -> Backup | Wait | Fail:
    """Finds the backup that an operation is to read, or says why there is none yet."""
    source = BackupSource.of(operation)
    if not source.after:
        return Backup.objects.good().filter(pk=str(source.backup)).first() or Fail(
            "The backup no longer exists."
        )
    taking = Operation.objects.get(pk=source.after)
    if not taking.is_finished:
        return Wait(f"{taking.database} is being backed up", 0.25)
    return taking.backups.good().first() or Fail(
        f"The backup of {taking.database} was not taken. {taking.reason}"
    )


def why_scattered(backup: Backup) -> Fail | None:
    """Fails work that needs all of a cluster's parts on one host, if no host can read them all."""
    if len({locations.host_storing(part) for part in backup.parts}) > 1:
        return Fail(f"The backup's shards are on the local disks of several hosts. {locations.BUCKET_ADVICE}")
    return None


def install_binaries(run: Run, backup: Backup, until: datetime | None) -> Wait | Fail | None:
    """Installs the binaries that open the backup, and that replay its oplog up to `until`."""
    versions = [backup.version]
    if until or backup.part or backup.has_parts:
        versions = sorted({v for each in backup.parts or [backup] for v in replays.versions_for(each, until)})
    return next(filter(None, (hosts.install(run, version) for version in versions)), None)
