"""Taking, testing, downloading and deleting backups, and their policy. The caller has checked the role."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from django.db import transaction

from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Role, User
from controlplane.refusals import Conflict, Refusal
from provisioning.backups import capture, key, locations, policies, readers, schedule
from provisioning.backups.rules.window import Window, window
from provisioning.backups.workflows import BACKUP, DRILL, PREPARE_DOWNLOAD, BackupParams
from provisioning.drivers import store
from provisioning.engine.workflows import Workflow
from provisioning.models import (
    Backup,
    BackupPolicy,
    Database,
    Occasion,
    Operation,
    OperationKind,
)
from provisioning.runtime import operations, readiness, shared
from provisioning.runtime.operations import Requester
from provisioning.runtime.params import BackupSource

logger = logging.getLogger(__name__)
MOST_ON_REQUEST, MOST_OF_A_SANDBOX = 50, 10
# Each sandbox backup starts a server, and uses one of the fleet's slots for scheduled backups.
SANDBOX_EVERY_HOURS = 24
LIMITS = {"every_hours": (0, 168), "keep_days": (1, 365), "drill_every_days": (0, 90)}


@transaction.atomic
def back_up(by: Requester, database: Database) -> Operation:
    require_below_backup_limit(database)
    title, occasion = f"Back up {database}", Occasion.REQUESTED
    return operations.enqueue(by, BACKUP, database, title, BackupParams(occasion))


def require_below_backup_limit(database: Database) -> None:
    """Refuses another on-demand backup at the limit. Call it in the transaction that requests one."""
    readiness.lock_changeable(database)
    readiness.require_no_pause_ahead(database.deployment)
    most = MOST_OF_A_SANDBOX if database.is_sandbox else MOST_ON_REQUEST
    kept = database.backups.good().filter(occasion__in=[Occasion.REQUESTED, Occasion.BEFORE_COPY]).count()
    if kept + database.operations.unfinished().filter(kind=OperationKind.BACKUP).count() >= most:
        cause = f"This database can have {most} backups besides its scheduled ones. Delete one first."
        raise Conflict("too_many_backups", cause)


def lock_backup(backup: Backup) -> Backup:
    """Locks and returns the backup's row, so retention cannot remove it until the transaction ends."""
    if not (row := Backup.objects.good().select_for_update(no_key=True).filter(pk=backup.pk).first()):
        raise Conflict("backup_gone", "That backup has just been removed. Choose another.")
    return row


def drill(by: Requester, backup: Backup) -> Operation:
    return _enqueue_read(by, backup, DRILL, schedule.drill_title(backup))


def prepare_download(by: Requester, backup: Backup) -> Operation:
    shared.require_one_owner(backup.database)
    title = f"Prepare the backup of {backup.database} from {backup} for download"
    return _enqueue_read(by, backup, PREPARE_DOWNLOAD, title)


@transaction.atomic
def _enqueue_read(by: Requester, backup: Backup, workflow: Workflow[BackupSource], title: str) -> Operation:
    backup = lock_backup(backup)
    if workflow is PREPARE_DOWNLOAD and backup.download:
        raise Conflict("already_prepared", "This backup has already been prepared for download.")
    if backup.database.operations.unfinished().filter(kind=OperationKind.DELETE).exists():
        raise Conflict("not_ready", "The database is being deleted. Try again once that has ended.")
    same = next(
        (operation for operation in readers.of(backup) if operation.kind == workflow.kind),
        None,
    )
    return same or operations.enqueue(by, workflow, backup.database, title, BackupSource(backup.pk))


def download(user: User, backup: Backup) -> Iterator[bytes]:
    if not backup.download:
        raise Conflict("not_prepared", "Prepare this backup for download first.")
    if agent := locations.agent_storing(backup):
        cause = f"The backup is on the local disk of the host {agent}, and cannot be downloaded from there."
        raise Conflict("backup_on_agent", f"{cause} {locations.BUCKET_ADVICE}")
    key.ensure()
    try:
        parts = store.get_parts(backup.download["folder"], backup.download["parts_sha256"])
    except Refusal:
        raise
    except Exception as error:  # Each kind of store has errors of its own.
        logger.warning("Could not read a download from the backup store: %s", error)
        raise Conflict("store_unavailable", "The backup store does not answer. Try again later.") from error
    record_event(
        backup.database,
        "backup.downloaded",
        f"Downloaded the backup of {backup.database} from {backup}.",
        user,
    )
    return parts


@transaction.atomic
def delete(user: User, backup: Backup) -> None:
    policies.lock_policy(backup.database)
    backup = lock_backup(backup)
    if users := readers.of(backup):
        raise Conflict("backup_in_use", f"“{users[0]}” is reading this backup. Wait for it to finish.")
    Backup.objects.filter(pk=backup.pk).discard()
    policies.replan(backup.database)
    record_event(
        backup.database, "backup.deleted", f"Deleted the backup of {backup.database} from {backup}.", user
    )


def policy_of(database: Database) -> BackupPolicy:
    if not (policy := BackupPolicy.objects.filter(pk=database.pk).first()):
        raise Conflict(
            "not_managed",
            "Changeover does not back up a database that it only watches, or a rehearsal's copy.",
        )
    return policy


@transaction.atomic
def change_policy(user: User, database: Database, changes: Mapping[str, Any]) -> BackupPolicy:
    readiness.lock_changeable(database)
    if database.is_sandbox:
        _require_sandbox_policy(changes)
    if not database.has_oplog:
        if changes.get("point_in_time"):
            cause = (
                "A standalone has no oplog to capture. "
                "For point-in-time restore, convert it to a replica set."
            )
            if database.deployment.is_shared:
                cause = "A shared deployment's oplog mixes many teams' writes, and is not captured."
            raise Refusal("no_oplog", cause, field="point_in_time")
        # What is stored takes effect when it becomes a replica set.
        changes = {name: value for name, value in changes.items() if name != "point_in_time"}
    policy = BackupPolicy.objects.select_for_update(no_key=True).get(pk=policy_of(database).pk)
    if changes.get("keep_days", policy.keep_days) < policy.keep_days:
        access.require(user, Role.OWNER, database)  # It deletes backups.
    for name, value in changes.items():
        setattr(policy, name, value)
    policy.save()
    policies.replan(database)
    record_event(
        database, "backup.policy_changed", f"Changed the backup policy of {database}.", user, **changes
    )
    return policy_of(database)


def _require_sandbox_policy(changes: Mapping[str, Any]) -> None:
    if 0 < changes.get("every_hours", 0) < SANDBOX_EVERY_HOURS:
        cause = f"A sandbox is backed up at most every {SANDBOX_EVERY_HOURS} hours, or on request."
        raise Refusal("too_often", cause, field="every_hours")
    if changes.get("point_in_time"):
        cause = (
            "A sandbox's oplog is not captured. "
            "For point-in-time restore, clone it to a dedicated replica set."
        )
        raise Refusal("no_oplog", cause, field="point_in_time")


def window_of(database: Database) -> Window:
    return window(capture.bases_of(database), capture.chains_of(database))
