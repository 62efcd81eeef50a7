"""Rows from a backup are older than the world. Whatever they were about to do is called off."""

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.services.restored import review_access
from provisioning.engine import queue
from provisioning.models import Backup, BackupState, Database, DeploymentState, Host, Operation
from provisioning.models.hosts import silent_before
from provisioning.users import inventory

CALLED_OFF = "The control plane was restored from a backup, which does not say how far this got."


@transaction.atomic
def distrust_rows() -> list[str]:
    """Returns what an operator may want to ask for again."""
    notes = [*review_access(), *_cancel_operations(), *_reopen_hosts()]
    inventory.require_of_all()
    # It may have been finished since. With the row, its files would be removed as those of a failure.
    Backup.objects.filter(state=BackupState.TAKING).delete()
    # So may these, and hold data. A host's inventory decides it for a database with servers of its own.
    Database.objects.filter(sandbox_state=DeploymentState.CREATING).update(
        sandbox_state=DeploymentState.READY, has_served=True
    )
    message = " ".join(["The control plane was restored from a backup.", *notes])
    record_event(None, "control_plane.restored", message)
    return notes


def _cancel_operations() -> list[str]:
    """A step that is repeated long after its time could wipe a member, or stop one that serves."""
    unfinished = list(Operation.objects.unfinished().select_related("database").order_by("created_at"))
    for operation in unfinished:
        queue.abort(operation, CALLED_OFF)
    return [f"Cancelled on {operation.database}: {operation.title}." for operation in unfinished]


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
