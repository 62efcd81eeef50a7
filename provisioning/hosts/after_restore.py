"""Cancels pending work after a restore of the control plane, whose rows may be out of date."""

from datetime import datetime

from django.conf import settings
from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import Event
from controlplane.accounts.services.restored import review_access
from provisioning.databases import lifetimes
from provisioning.domain.limits import Restriction
from provisioning.engine import queue
from provisioning.models import Backup, BackupState, Database, DeploymentState, Host, Member, Operation
from provisioning.models.hosts import silent_before
from provisioning.users import inventory

RESTORED = "control_plane.restored"
CALLED_OFF = "The control plane was restored from a backup, which does not record how far this operation got."


@transaction.atomic
def cancel_stale_work() -> list[str]:
    """Cancels what the restored rows were about to do. Returns notes on what may need requesting again."""
    last_change_at = Event.objects.aggregate(at=Max("created_at"))["at"]
    notes = [*review_access(), *_cancel_operations(), *_reopen_hosts(), *lifetimes.postpone_all()]
    inventory.schedule_for_all()
    # Such a backup may have finished since. With its row, its files would be removed as those of a failure.
    Backup.objects.filter(state=BackupState.TAKING).delete()
    # These sandboxes may be ready by now, and hold data. For other databases, the host's inventory decides.
    Database.objects.filter(sandbox_state=DeploymentState.CREATING).update(
        sandbox_state=DeploymentState.READY, has_served=True
    )
    # These may have been cut over by now, so a delete has to back them up.
    Database.objects.ready().filter(restriction=Restriction.MIGRATION).update(has_served=True)
    message = " ".join(["The control plane was restored from a backup.", *notes])
    record_event(None, RESTORED, message, as_of=last_change_at and last_change_at.isoformat())
    return notes


def rows_as_of() -> datetime | None:
    """Returns the time of the last change that the rows knew of when they were last restored."""
    event = Event.objects.filter(kind=RESTORED).order_by("pk").last()
    return datetime.fromisoformat(at) if event and (at := event.data.get("as_of")) else None


@transaction.atomic
def distrust_host(host_id: str) -> None:
    """Has a host whose home is new take an inventory, and ends the operations that counted on its files."""
    Host.objects.filter(pk=host_id).update(awaits_inventory=True)
    there = Member.objects.filter(host=host_id).values("deployment")
    for operation in (
        Operation.objects.unfinished().filter(deployment__in=there).select_for_update(no_key=True)
    ):
        queue.abort(operation, "A host of its members has lost its CHANGEOVER_HOME folder.")


def _cancel_operations() -> list[str]:
    """Aborts unfinished operations: a step repeated so late could wipe a member, or stop one that serves."""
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
    return [f"The host {host} was draining or decommissioned, and no longer is." for host in closed]
