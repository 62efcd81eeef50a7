"""Rows from a backup are older than the world. Whatever they were about to do is called off."""

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction
from django.utils import timezone

from controlplane.accounts.models import Event
from provisioning.engine import queue
from provisioning.models import Backup, BackupState, Database, DatabaseUser, DeploymentState, Host, Operation
from provisioning.models.hosts import silent_before
from provisioning.models.logins import RemovedUser, Standing
from provisioning.models.operations import CREATES

CALLED_OFF = "The control plane was restored from a backup, which does not say how far this got."


@transaction.atomic
def distrust_rows() -> list[str]:
    """Returns what an operator may want to ask for again."""
    notes = [*_cancel_operations(), *_drop_user_chores(), *_reopen_hosts()]
    # It may have been finished since. With the row, its files would be removed as those of a failure.
    Backup.objects.filter(state=BackupState.TAKING).delete()
    # So may these, and hold data. A host's inventory decides it for a database with servers of its own.
    creates = Operation.objects.filter(kind__in=CREATES, database__sandbox_state=DeploymentState.CREATING)
    creates.update(memory={"may_have_finished": True})
    Database.objects.filter(sandbox_state=DeploymentState.CREATING).update(
        sandbox_state=DeploymentState.READY
    )
    # An archive has none, but a copy of SQL has those that were ended since.
    Session.objects.all().delete()
    message = " ".join(["The control plane was restored from a backup.", *notes])
    Event.objects.create(kind="control_plane.restored", message=message)
    return notes


def _cancel_operations() -> list[str]:
    """A step that is repeated long after its time could wipe a member, or stop one that serves."""
    unfinished = list(Operation.objects.unfinished().select_related("database").order_by("created_at"))
    for operation in unfinished:
        queue.abort(operation, CALLED_OFF)
    return [f"Cancelled on {operation.database}: {operation.title}." for operation in unfinished]


def _drop_user_chores() -> list[str]:
    """A user's name can have been given again, with a password that an application now depends on."""
    timed = DatabaseUser.objects.exclude(check_at=None, retire_at=None)
    pks = {*timed.values_list("database", flat=True), *RemovedUser.objects.values_list("database", flat=True)}
    timed.update(check_at=None, retire_at=None)
    RemovedUser.objects.all().delete()
    # With no check due, one would stay unconfirmed for good, and bar the next rotation.
    DatabaseUser.objects.filter(standing=Standing.NEW).delete()
    names = Database.objects.live().filter(pk__in=pks).order_by("name")
    return [f"The users of {database} were being changed. Check them." for database in names]


def _reopen_hosts() -> list[str]:
    closed = list(Host.objects.exclude(draining_since=None, written_off_at=None))
    Host.objects.update(
        awaits_inventory=True, restored_at=timezone.now(), draining_since=None, written_off_at=None
    )
    # Nothing is sent to or placed on an agent until it has reported again.
    Host.objects.exclude(pk=settings.HOST_ID).filter(seen_at__gt=silent_before()).update(
        seen_at=silent_before()
    )
    return [f"The host {host} was draining or written off, and no longer is." for host in closed]
