"""Registers this machine as a host, at each start of `up` or `agent`."""

import os
import socket
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.db import DatabaseError, transaction
from django.utils import timezone

from controlplane import key_rotation
from controlplane.accounts.events import record_event
from controlplane.encryption import retired_keys
from controlplane.files import write_atomically
from controlplane.keys import Keys
from controlplane.refusals import Conflict, Refusal
from controlplane.supervisor import record_of
from provisioning.backups import locations
from provisioning.domain import host_fields
from provisioning.domain.placement import is_loopback
from provisioning.drivers.programs import this_system
from provisioning.hosts import after_restore, limitations
from provisioning.hosts.local import prepare_home
from provisioning.models import Host
from provisioning.models.catalogue import BuildTrial, ReleaseFeed
from provisioning.runtime import placement

# The rest of an agent's memory is for the system, the agent, and the scratch servers of jobs.
MEMBERS_SHARE = 0.8


def register_control_plane(typed: Mapping[str, Any]) -> Host:
    fields = checked_fields(typed)
    prepare_home()
    if retired_keys():
        with key_rotation.keys_locked():
            key_rotation.forget_retired_keys()
    return _register(fields | {"is_agent": False, "keys_digest": Keys.of_this_home().digest})


def join(keys: Keys, typed: Mapping[str, Any]) -> Host:
    """Registers this machine as an agent. A refusal leaves the keys in its home folder unchanged."""
    fields, known = checked_fields(typed), Host.objects.filter(pk=settings.HOST_ID).first()
    if known and not known.is_agent:
        cause = (
            f"{settings.HOME.root} is the CHANGEOVER_HOME of `changeover up`, which serves this host itself."
        )
        raise Conflict("not_an_agent", f"{cause} Give an agent a CHANGEOVER_HOME of its own.")
    control_plane = require_keys_of_installation(keys)
    if not known and keys != Keys.of_this_home() and record_of(settings.HOME.run, "operations").exists():
        cause = f"{settings.HOME.root} has served another installation, whose keys would be lost."
        raise Conflict("home_in_use", f"{cause} Set CHANGEOVER_HOME to an empty folder.")
    _require_same_store(control_plane)
    address = fields.get("address") or (known and known.address)
    if not address or is_loopback(address):
        cause = "Give --address, at which other hosts and applications reach this machine"
        raise Refusal("address_required", f"{cause}. It cannot be a loopback address.")
    if not known:
        memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**20
        fields.setdefault("capacity_mb", int(MEMBERS_SHARE * memory_mb))
    prepare_home()
    with transaction.atomic():
        host = _register(fields | {"is_agent": True, "keys_digest": keys.digest})
        keys.keep_in(settings.HOME)
        write_atomically(settings.HOME.agent_mark, "", durable=True)
    return host


def take_place_of_lost_host(keys: Keys, typed: Mapping[str, Any]) -> None:
    """Makes this home that of the lost agent that had its address, whose members can then come back here."""
    if not (address := checked_fields(typed).get("address")):
        raise Refusal("address_required", "--replace-host needs the --address that the lost host had.")
    require_keys_of_installation(keys)
    if not (lost := Host.objects.filter(is_agent=True, address=address).first()):
        raise Refusal("unknown_host", f"No agent has the address {address}. Leave out --replace-host.")
    if lost.pk == settings.HOST_ID:
        return
    if record_of(settings.HOME.run, "operations").exists():
        cause = f"{settings.HOME.root} has served as another host."
        raise Conflict("home_in_use", f"{cause} Set CHANGEOVER_HOME to an empty folder.")
    if not lost.is_silent:
        raise Conflict("host_reports", f"The host {lost} has sent a heartbeat within the last minute.")
    # First, or its members would be started on empty folders.
    after_restore.distrust_host(lost.pk)
    write_atomically(settings.HOME.private / "host.id", lost.pk, durable=True)
    settings.HOST_ID = lost.pk


def require_not_removed() -> None:
    """Refuses to start a removed agent without new keys, or systemd would bring it back in seconds."""
    if settings.HOME.agent_mark.exists() and not Host.objects.filter(pk=settings.HOST_ID).exists():
        raise Conflict(
            "host_removed",
            "An operator has removed this host, or DATABASE_URL has changed. `changeover down` stops any "
            "servers that are left here. To join again, give --keys and --address.",
        )


def require_keys_of_installation(keys: Keys) -> Host:
    """Refuses keys that are not this installation's. Returns the control plane's host."""
    try:
        control_plane = Host.objects.filter(is_agent=False).exclude(keys_digest="").latest("seen_at")
    except (Host.DoesNotExist, DatabaseError):
        cause = "`changeover up` of this release has not run on this metadata database."
        raise Refusal("no_control_plane", f"{cause} Run it first, or check DATABASE_URL.") from None
    if keys.digest != control_plane.keys_digest:
        raise Refusal(
            "wrong_keys",
            "These are not the keys of the installation in this metadata database. Run `changeover keys` "
            f"with the CHANGEOVER_HOME of `changeover up` on {control_plane}, and give its output to "
            "`changeover agent --keys`.",
        )
    return control_plane


def _require_same_store(control_plane: Host) -> None:
    if locations.bucket() != control_plane.backup_store:
        raise Refusal(
            "other_backup_store",
            f"The control plane keeps backups in {control_plane.backup_store or 'a folder on local disk'}. "
            "Give this agent the same CHANGEOVER_BACKUP_BUCKET and CHANGEOVER_BACKUP_ENDPOINT.",
        )


def checked_fields(typed: Mapping[str, Any]) -> dict[str, Any]:
    fields = host_fields.checked(typed)
    if address := fields.get("address"):
        try:
            socket.create_server((address, 0)).close()
        except OSError as error:
            cause = (error.strerror or "").partition(" (")[0]
            raise Refusal(
                "cannot_listen", f"Members cannot listen on {address}: {cause}. Give this machine's address."
            ) from None
        if not is_loopback(address) and is_loopback(socket.gethostbyname(address)):
            raise Refusal(
                "invalid_address", f"{address} resolves to a loopback address here. Give the IP address."
            )
    return fields


@transaction.atomic
def _register(fields: dict[str, Any]) -> Host:
    placement.lock()
    host = Host.objects.select_for_update(no_key=True).filter(pk=settings.HOST_ID).first()
    if "address" in fields:
        _require_address_available(fields["address"], host)
    fields |= {"seen_at": timezone.now(), "backup_store": locations.bucket(), "system": this_system()}
    if not host or host.system != fields["system"]:
        # Other releases may fit it, and earlier trials say nothing of it.
        ReleaseFeed.objects.update(due_at=None)
        BuildTrial.objects.filter(host=settings.HOST_ID).delete()
    # It may have joined before, later than the backup that the control plane was restored from.
    first = {"name": socket.gethostname(), "awaits_inventory": any(settings.HOME.members.iterdir())}
    host, is_new = Host.objects.update_or_create(
        pk=settings.HOST_ID, defaults=fields, create_defaults=first | fields
    )
    if is_new and host.is_agent:
        message = " ".join([f"The host {host} joined, at {host.address}.", *limitations.limits()])
        record_event(host, "host.joined", message)
    return host


def _require_address_available(address: str, host: Host | None) -> None:
    others = Host.objects.filter(address=address).exclude(pk=settings.HOST_ID)
    if not is_loopback(address) and (other := others.first()):
        cause = (
            f"The host {other} has the address {address}. If that one is gone, decommission it and remove it."
        )
        raise Conflict("address_taken", cause)
    if not host or host.address == address or is_loopback(host.address):
        return
    if host.members.exclude(placement.ON_LOOPBACK).exists() or locations.kept_by(host).exists():
        raise Conflict(
            "address_in_use",
            f"This CHANGEOVER_HOME belongs to the host {host}, whose members or backups use the address "
            f"{host.address}. Drain the host first. If the folder was copied from another machine, start "
            "with an empty one.",
        )
