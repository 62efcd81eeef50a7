"""What it takes to open a stored backup on a scratch server."""

from datetime import datetime
from typing import Any

from django.conf import settings

from provisioning.backups import replays
from provisioning.engine.outcomes import Fail, Wait
from provisioning.engine.run import Run
from provisioning.models import Backup, Operation
from provisioning.runtime import hosts


def recovery_orders(backup: Backup, memory_mb: int) -> dict[str, Any]:
    """What jobs/recovery.py needs."""
    fields = ("folder", "sha256", "version", "fcv", "options", "is_replicated", "collections", "file_bytes")
    about = {name: getattr(backup, name) for name in (*fields, "position")}
    about |= {"namespace": backup.database.namespace, "suspended_ttls": backup.database.suspended_ttls}
    return {"backup": about, "memory_mb": memory_mb, "spare_mb": settings.MIN_FREE_DISK_MB}


def backup_of(operation: Operation) -> Backup | Wait | Fail:
    """The one that it names, or the one that the operation `after` takes for it."""
    if "after" not in operation.params:
        return Backup.objects.good().filter(pk=operation.params["backup"]).first() or Fail(
            "The backup is gone."
        )
    taking = Operation.objects.get(pk=operation.params["after"])
    if not taking.is_finished:
        return Wait(f"{taking.database} is being backed up", 0.25)
    return taking.backups.good().first() or Fail(
        f"The backup of {taking.database} was not taken. {taking.reason}"
    )


def install_programs(run: Run, backup: Backup, until: datetime | None) -> Wait | Fail | None:
    """Those that open the backup, and that replay its oplog up to `until`."""
    versions = replays.programs_for(backup, until) if until else [backup.version]
    return next(filter(None, (hosts.install(run, version) for version in versions)), None)
