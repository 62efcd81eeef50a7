"""Checks of the metadata database, and of this host against its records there."""

import socket
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Max
from django.utils import timezone

from controlplane import key_rotation, preconditions
from controlplane.accounts.models import Event
from controlplane.keys import Keys
from controlplane.schema_state import is_migrated
from controlplane.state import tables
from controlplane.times.moments import shown
from provisioning.catalogue import feed
from provisioning.dns import publish
from provisioning.doctor.findings import Caution, Fault, Findings, NotChecked
from provisioning.domain import dns_names
from provisioning.domain.text import listed
from provisioning.drivers.connections import listens
from provisioning.drivers.mongod import running_in
from provisioning.hosts import inventory
from provisioning.hosts.key_rotation import ROTATING
from provisioning.models import DeploymentState, DnsRecord, Host, Member
from provisioning.runtime import certificates

CLOCK_SLACK = timedelta(minutes=1)


def sql() -> Findings:
    if tables.is_damaged_sqlite():
        fix = "Stop Changeover, and run `changeover restore FILE --replace` with your newest archive."
        yield Fault("SQLite's file is damaged.", fix)
    else:
        preconditions.require_sql()


def schema() -> Findings:
    if settings.IS_AGENT:
        preconditions.require_shared_services()
        preconditions.require_same_schema()
    elif not (applied := tables.applied_migrations()):
        yield Caution(
            "The metadata database is empty.", "Run `changeover up`, unless DATABASE_URL is missing or wrong."
        )
    elif tables.unknown_among(applied):
        yield Fault(
            "A later release of Changeover has migrated the metadata database.", "Install that release again."
        )
    elif not is_migrated():
        yield Fault(
            "The metadata database lacks migrations of this release.",
            "Run `changeover up` again, which applies them.",
        )


def key() -> Findings:
    key_rotation.require_all_readable()
    stored = Host.objects.filter(pk=settings.HOST_ID).values_list("keys_digest", flat=True).first()
    if stored == ROTATING:
        yield Fault("A rotation of the encryption key was interrupted.", "Run `changeover rotate_key` again.")
    elif stored is not None and stored != Keys.of_this_home().digest:
        fix = (
            "Start the agent with --keys."
            if settings.IS_AGENT
            else "Restore the keys from the control plane's backup."
        )
        yield Fault(f"The keys in {settings.HOME.private} are not those that this host last had.", fix)


def dns() -> Findings:
    if not settings.DNS_ZONE:
        yield NotChecked("CHANGEOVER_DNS_ZONE is not set.")
        return
    if row := DnsRecord.objects.exclude(error__in=("", publish.UNCONFIRMED)).first():
        fix = "Check CHANGEOVER_DNS_SERVER and CHANGEOVER_DNS_KEY, and that the key may update the zone."
        yield Fault(f"{row} is not published: {row.error}.", fix)
    for certificate in certificates.lacking_member_names():
        name = dns_names.on_host(settings.DNS_ZONE, certificate.host_id)
        problem = f"The certificate of {certificate.name} lacks {name}, so its databases have no SRV string."
        yield Caution(problem, "Install one with that name too.")


def clock() -> Findings:
    if connection.vendor == "postgresql":
        preconditions.require_same_time()
    latest = Event.objects.aggregate(at=Max("created_at"))["at"]
    if latest and latest > timezone.now() + CLOCK_SLACK:
        yield Fault(
            f"The clock is earlier than the newest audit log entry, from {shown(latest)}.",
            "Correct the clock, and keep it synchronized with NTP.",
        )


def address() -> Findings:
    if not (host := Host.objects.filter(pk=settings.HOST_ID).first()):
        if Host.objects.exists():
            yield Fault(
                "The metadata database lists other hosts, but none with this CHANGEOVER_HOME.",
                "Check CHANGEOVER_HOME, restore private/host.id, or join with `changeover agent --keys`.",
            )
        return
    try:
        socket.create_server((host.address, 0)).close()
    except OSError:
        yield Fault(f"Members cannot listen on {host.address}.", "Give this machine that address again.")


def releases() -> Findings:
    """Checks how the release feed was last read, without calling it."""
    if settings.IS_AGENT or not Host.objects.addressed().exists():
        yield NotChecked(
            "This is checked on the control plane."
            if settings.IS_AGENT
            else "Every host listens only on 127.0.0.1."
        )
        return
    status = feed.status()
    if status.schedule == "off":
        yield Caution(
            "The release feed is off, so security patches are not added to the catalogue.",
            "Unset CHANGEOVER_RELEASES_URL.",
        )
    elif status.error:
        yield Caution(
            status.error, "Check CHANGEOVER_RELEASES_URL, and the network connection to that server."
        )
    for note in status.notes:
        yield Caution(note, "See the Versions page.")


def members() -> Findings:
    running = running_in(settings.HOME)
    here = Member.objects.filter(host=settings.HOST_ID, deployment__state=DeploymentState.READY)
    for member in here.exclude(address="").filter(planned_restart_at=None):
        if str(member.pk) in running:
            continue
        if not member.should_run:
            yield Caution(
                f"{member} is no longer restarted automatically.", "The audit log of its database says why."
            )
        elif listens(member.address):
            yield Fault(
                f"Another process is using the port of {member}.", "Find it with `ss -ltnp`, and move it."
            )
        else:
            log = settings.HOME.members / str(member.pk) / "log"
            yield Fault(f"{member} is not running.", f"Start Changeover. If it is up, read the log in {log}.")
    if strays := inventory.unknown_member_folders():
        yield Caution(
            f"The metadata database has no record of {listed(strays)} in {settings.HOME.members}, so "
            "Changeover does not manage them.",
            "Import the data that is still needed, then stop them and remove their folders.",
        )
