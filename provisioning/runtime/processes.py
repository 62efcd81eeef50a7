"""Starts, stops and removes a member's process. Call these on the member's host."""

import signal
import time
from collections.abc import Callable
from dataclasses import replace

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.processes import Process
from provisioning.domain.sizes import starting_cpu_weight
from provisioning.drivers import switched_version
from provisioning.drivers.last_start import LastStart
from provisioning.drivers.mongod import Launch, Mongod, TlsFiles
from provisioning.engine.outcomes import Wait
from provisioning.engine.run import Run
from provisioning.models import Deployment, DeploymentState, Member
from provisioning.runtime import certificates
from provisioning.runtime.members import launch, mongod_of

MAX_STARTS = 3
LONGEST_SHUTDOWN_SECONDS = 3600


def start(member: Member) -> bool:
    """Starts a member as its row says now, unless it runs or should not. Needs the member's lock."""
    trusted = Member.objects.filter(should_run=True, host__awaits_inventory=False).exclude(
        deployment__state__in=(DeploymentState.PAUSING, DeploymentState.PAUSED)
    )
    row = trusted.select_related("deployment").filter(pk=member.pk).first()
    mongod = mongod_of(member)
    if not row or mongod.process:
        return False
    match switched_version.noted_in(mongod.folder):
        case [operation_id, version] if (
            row.deployment.operations.unfinished().filter(pk=operation_id).exists()
        ):
            row.wanted_version = version
    wanted = next_launch(row)
    if killed_at_mb := mongod.isolation.killed_at_mb:
        _record_kill(row, killed_at_mb)
    gaps = mongod.start(wanted)
    note_tls_files(row, wanted.tls_files)
    if gaps != row.why_not_isolated:
        Member.objects.filter(pk=row.pk).update(why_not_isolated=gaps)
    return True


def next_launch(member: Member) -> Launch:
    """Returns what a member is about to be started with, and notes that in its folder."""
    wanted = launch(member.deployment, member.address, member.spec, member.part)
    # First, and blank: if the starter dies in between, the host has the process load the files again.
    note_tls_files(member, None)
    place = (str(member.deployment_id), member.number, member.part, member.config, member.address)
    LastStart(*place, wanted.replica_set, member.spec).keep_in(mongod_of(member).folder)
    # The watchdog's round lowers it again, and watches only members that have a size.
    return replace(wanted, cpu_weight=starting_cpu_weight(wanted.cpu_weight)) if wanted.memory_mb else wanted


def restore_cpu_weight(member: Member) -> None:
    """Takes back the higher CPU weight that a member starts with."""
    mongod = mongod_of(member)
    if (cgroup := mongod.isolation.cgroup) and cgroup.cpu_weight > member.deployment.cpu_weight:
        with mongod.lock(timeout=0):
            # Under the lock, since a change of plan may have stored another size.
            cgroup.weigh_cpu(Deployment.objects.get(pk=member.deployment_id).cpu_weight)


@transaction.atomic
def _record_kill(member: Member, limit_mb: float) -> None:
    """Records a kill for memory. The member's next start erases the kernel's count."""
    Member.objects.filter(pk=member.pk).update(killed_at=timezone.now())
    for database in member.deployment.databases.live():
        way_out = (
            "Operators have been told."
            if database.is_sandbox
            else "Run fewer large queries at once, or change to a plan with more memory."
        )
        cause = f"The kernel killed {member} of {database} at its memory limit of {limit_mb:,.0f} MB."
        record_event(
            database, "member.killed", f"{cause} The member is restarted with more memory. {way_out}"
        )


def note_tls_files(member: Member, files: TlsFiles | None) -> None:
    loaded = (files.number, certificates.digest_of(files.authorities)) if files else (None, "")
    if loaded != (member.certificate_id, member.trust_digest):
        member.certificate_id, member.trust_digest = loaded
        Member.objects.filter(pk=member.pk).update(certificate=loaded[0], trust_digest=loaded[1])


def keep_running(
    run: Run, member: Member, starts: dict[str, int], new_address: Callable[[], str] | None = None
) -> str | None:
    """Starts a member that is not running, and counts that in `starts`.

    Returns its last fatal log line once it has ended too often. `new_address` moves it first.
    """
    with (mongod := mongod_of(member)).lock():
        if mongod.process:
            return None
        if starts.get(number := str(member.number), 0) >= MAX_STARTS:
            return why_ended(member)
        address = new_address() if new_address else None
        with run.fenced():
            if address:
                member.address = address
                Member.objects.filter(pk=member.pk).update(address=address, should_run=True)
            starts[number] = starts.get(number, 0) + 1
        start(member)
    return None


def why_ended(member: Member) -> str:
    return mongod_of(member).last_error() or "it exited without logging an error"


def is_running(member: Member) -> bool:
    """Whether the member runs. Takes its lock, so that a start from an outdated row also counts."""
    with (mongod := mongod_of(member)).lock():
        return mongod.process is not None


def silence_limit() -> float:
    """Returns how long a process may neither answer nor log. One that shows life has the whole deadline."""
    return settings.MEMBER_DEADLINE_SECONDS / 5


def stop(member: Member, since: float, kill_after: float | None) -> Wait | None:
    """Shuts a member down cleanly, and returns None once it has ended. Needs the member's lock.

    It is killed once it has been silent for `kill_after` seconds, counted from `since` at the earliest.
    """
    mongod = mongod_of(member)
    if not (process := mongod.process):
        return None
    waited = time.time() - since
    signal_to_stop(mongod, process, waited, kill_after)
    if process.ends_within(0.5):
        return None
    # One that hangs can still log connections, so even its logging counts as progress only for an hour.
    is_logging = mongod.silent_seconds < settings.MEMBER_DEADLINE_SECONDS / 2
    return Wait(f"{member} is shutting down", 0, is_logging and waited < LONGEST_SHUTDOWN_SECONDS)


def signal_to_stop(mongod: Mongod, process: Process, waited: float, kill_after: float | None) -> bool:
    """Asks a server to stop, or kills it if it is hung. Returns whether it killed. Needs no SQL."""
    # The journal makes a kill safe for confirmed writes; it costs a longer start.
    is_hung = kill_after is not None and min(waited, mongod.silent_seconds) >= kill_after
    process.send(signal.SIGKILL if is_hung else signal.SIGTERM)
    return is_hung


def kill(member: Member) -> Wait | None:
    """Kills a member whose data is to go. Needs the member's lock."""
    if process := mongod_of(member).process:
        process.send(signal.SIGKILL)
        if not process.ends_within(5):
            return Wait(f"{member} has not stopped")
    return None


def remove(run: Run, member: Member) -> Wait | None:
    """Kills a member and removes its files."""
    with (mongod := mongod_of(member)).lock():
        run.lease.renew()
        if wait := kill(member):
            return wait
        mongod.remove()
    return None
