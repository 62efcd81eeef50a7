"""Databases that are deleted automatically at `expires_at`. For TTL indexes, see restores/expiry.py."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Role, User
from controlplane.refusals import Conflict, Refusal
from controlplane.times.moments import shown
from provisioning.backups.retention import REST_AFTER_RESTORE
from provisioning.databases import deletion
from provisioning.databases.workflows import DELETE, DeleteParams
from provisioning.domain.text import counted
from provisioning.engine import queue
from provisioning.models import Database, DeploymentState, Operation, OperationKind
from provisioning.runtime import readiness

LONGEST_MINUTES = 366 * 24 * 60
# After a delete that failed, as when its last backup did.
RETRY = timedelta(hours=1)
AT_A_TIME = 20


def start(actor: User | None, database: Database, minutes: int) -> None:
    """Gives a new database its expiry. Whoever may create it may choose that."""
    _store(actor, database, _from_now(minutes))


@transaction.atomic
def change(actor: User, database: Database, minutes: int | None) -> None:
    """Sets the expiry, counted from now, or removes it. Only an owner can bring a deletion nearer."""
    wanted = None if minutes is None else _from_now(minutes)
    _lock(database)
    if wanted and not (database.expires_at and wanted >= database.expires_at):
        access.require(actor, Role.OWNER, database)
        _require_deletable(database)
    if database.state in (DeploymentState.DELETING, DeploymentState.DELETED):
        raise Conflict("not_ready", f"{database} is already being deleted. Its final backup can be restored.")
    if wanted != database.expires_at:
        _store(actor, database, wanted)


def delete_expired() -> None:
    now = timezone.now()
    deletes = Operation.objects.filter(database=OuterRef("pk"), kind=OperationKind.DELETE)
    tried = deletes.filter(Q(finished_at=None) | Q(finished_at__gt=now - RETRY))
    due = Database.objects.live().filter(~Exists(tried), expires_at__lte=now)
    for database in due.order_by("expires_at")[:AT_A_TIME]:
        # One that is switching over is deleted at a later tick.
        with suppress(Conflict), transaction.atomic():
            _delete(database)


def postpone_all() -> list[str]:
    """Puts off every near expiry after a restore of the control plane: it may have been removed since."""
    earliest = timezone.now() + REST_AFTER_RESTORE
    near = list(Database.objects.live().filter(expires_at__lt=earliest))
    for database in near:
        _store(None, database, earliest)
    return (
        [f"Postponed the automatic deletion of {counted(len(near), 'database')} until {shown(earliest)}."]
        if near
        else []
    )


def _delete(database: Database) -> None:
    _lock(database)
    if not database.deleted_at and database.expires_at and database.expires_at <= timezone.now():
        title = f"Delete {database}, which expired at {shown(database.expires_at)}"
        deletion.begin(database, lambda: queue.add(DELETE, database, title, DeleteParams()))


def _lock(database: Database) -> None:
    readiness.lock_database(database)
    database.refresh_from_db(fields=["expires_at", "deleted_at"])


def _require_deletable(database: Database) -> None:
    readiness.require_managed(database.deployment, "Changeover does not delete it")
    if database.holds_sandboxes:
        raise Conflict(
            "shared_deployment",
            "A shared deployment holds other teams' sandboxes, and cannot be deleted automatically.",
        )
    if database.is_add_on:
        raise Conflict("heroku_add_on", "This database is deleted by removing the add-on at Heroku.")


def _from_now(minutes: int) -> datetime:
    if not 1 <= minutes <= LONGEST_MINUTES:
        cause = f"A database can expire in 1 to {LONGEST_MINUTES:,} minutes (366 days)."
        raise Refusal("invalid_expiry", cause, field="expires_in_minutes")
    return timezone.now() + timedelta(minutes=minutes)


def _store(actor: User | None, database: Database, at: datetime | None) -> None:
    database.expires_at = at
    database.save(update_fields=["expires_at"])
    message = (
        f"{database} will be deleted at {shown(at)}."
        if at
        else f"{database} will not be deleted automatically."
    )
    record_event(database, "database.lifetime_changed", message, actor, expires_at=at and at.isoformat())
