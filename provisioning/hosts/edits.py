"""Editing, draining, decommissioning and removing hosts. The caller has checked for an operator."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.db import transaction
from django.http import Http404
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict
from provisioning.backups import locations
from provisioning.domain import host_fields
from provisioning.domain.text import counted
from provisioning.engine import dispatch
from provisioning.engine.outcomes import ANY_HOST
from provisioning.models import Host, Operation
from provisioning.runtime import placement


def _locked(host: Host) -> Host:
    """Locks the host's row and all placement, so that no member lands on a host that was just closed."""
    placement.lock()
    if not (row := Host.objects.select_for_update(no_key=True).filter(pk=host.pk).first()):
        raise Http404
    return row


def _start_moves() -> None:
    transaction.on_commit(lambda: dispatch.send("tend_hosts", ANY_HOST))


@transaction.atomic
def edit(user: User, host: Host, typed: Mapping[str, Any]) -> Host:
    """Edits a host. A capacity below what is in use stops nothing: the host only takes no new members."""
    host = _locked(host)
    changes = {
        name: value for name, value in host_fields.checked(typed).items() if getattr(host, name) != value
    }
    if changes:
        for name, value in changes.items():
            setattr(host, name, value)
        host.save(update_fields=list(changes))
        record_event(host, "host.changed", f"Changed the host {host}.", user, **changes)
    return host


@transaction.atomic
def drain(user: User, host: Host) -> Host:
    """Starts draining a host. If it is draining already, retries the failed moves at once."""
    host = _locked(host)
    verb = "Tried again" if host.draining_since else "Began"
    host.draining_since = timezone.now()
    host.save(update_fields=["draining_since"])
    record_event(host, "host.draining", f"{verb} to drain the host {host}.", user)
    _start_moves()
    return host


@transaction.atomic
def undrain(user: User, host: Host) -> Host:
    """Lets a host take new members again. Moves that have begun still finish."""
    host = _locked(host)
    if host.written_off_at:
        raise Conflict(
            "written_off", f"{host} is decommissioned. It can be used again once it sends a heartbeat."
        )
    if host.draining_since:
        host.draining_since = None
        host.save(update_fields=["draining_since"])
        record_event(host, "host.undrained", f"The host {host} takes new members again.", user)
    return host


@transaction.atomic
def write_off(user: User | None, host: Host) -> Host:
    """Decommissions a host: nothing waits for it, its members are replaced, and its files count as lost."""
    host = _locked(host)
    if host.written_off_at:
        return host
    if not host.is_away:
        raise Conflict(
            "host_reports", f"Only an unreachable host can be decommissioned. Drain {host} instead."
        )
    host.written_off_at = host.draining_since = timezone.now()
    host.save(update_fields=["written_off_at", "draining_since"])
    record_event(host, "host.written_off", f"Decommissioned the host {host}.", user)
    _start_moves()
    return host


def why_not_removable(host: Host) -> Conflict | None:
    if host.pk == settings.HOST_ID:
        return Conflict(
            "control_plane",
            f"The control plane runs on {host}, so it cannot be removed. It can only be drained.",
        )
    if count := host.members.count():
        cure = "Only an empty host can be removed." if host.draining_since else "Drain it first."
        return Conflict("host_not_empty", f"{host} has {counted(count, 'member')}. {cure}")
    if operation := Operation.objects.filter(queue=host.queue).unfinished().first():
        return Conflict("host_busy", f"“{operation}” is running on {host}. Wait for it to finish.")
    if count := len({whole or pk for pk, whole in locations.kept_by(host).values_list("pk", "whole")}):
        return Conflict(
            "host_keeps_backups",
            f"The local disk of {host} holds {counted(count, 'backup')}. "
            "Move them to a bucket with `changeover upload_backups`, or wait until they have expired.",
        )
    return None


@transaction.atomic
def remove(user: User, host: Host) -> None:
    """Deletes an empty host's row. Its agent then stops by itself."""
    host = _locked(host)
    if refusal := why_not_removable(host):
        raise refusal
    record_event(host, "host.removed", f"Removed the host {host}.", user)
    host.delete()
