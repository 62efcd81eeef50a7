"""Restarts stopped members and releases leftover loans. It never stops a member: a hang raises an alert.

- It takes over a new deployment's members as soon as they have first answered, so a create survives a crash
  or a reboot, on the same addresses.
- Each crash is noted on the member's row, where a roll on any host sees it.
"""

import errno
import logging
import os
from contextlib import suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from filelock import Timeout
from pymongo.errors import PyMongoError

from controlplane.accounts.events import record_event
from controlplane.backoff import Backoff
from provisioning.domain.observation import MemberRole
from provisioning.drivers import process_control
from provisioning.drivers.mongod import Mongod
from provisioning.engine.workflows import step_names
from provisioning.models import DeploymentState, Loan, Member, Operation, OperationState
from provisioning.runtime import hosts, loans, members, processes, signals

logger = logging.getLogger(__name__)

# Short, since the cause of a crash can be removed without Changeover knowing.
BACKOFF = Backoff.doubling(2, 15)
# A member that has run for this long starts its back-off afresh.
STABLE_SECONDS = 60
# A full disk is not the member's fault, so its back-off stays short and it is back soon after there is room.
MAX_RESTARTS_ON_FULL_DISK = 3
# A member that exits without logging an error may have been killed from outside, but not this often in a row.
MAX_SILENT_ENDS = 3


def keep_members_running() -> None:
    live = [DeploymentState.CREATING, DeploymentState.READY]
    kept = Member.objects.filter(host=settings.HOST_ID, should_run=True, deployment__state__in=live)
    starting = Operation.objects.unfinished().filter(step__in=step_names(lambda step: step.starts_members))
    is_new = Q(deployment__state=DeploymentState.CREATING) | Q(planned_restart_at__isnull=False)
    for member in kept.exclude(is_new, deployment__in=starting.values("deployment")):
        try:
            _keep_running(member)
        except Timeout:
            pass  # An operation holds the member's lock.
        except Exception as error:
            # One member's trouble must not keep the others down.
            logger.error("Could not start %s: %s", member, error, exc_info=not isinstance(error, OSError))


def _keep_running(member: Member) -> None:
    mongod = members.mongod_of(member)
    if process := mongod.process:
        if (member.restarts or member.last_error) and process.age > STABLE_SECONDS:
            Member.objects.filter(pk=member.pk).update(restarts=0, last_error="")
        return
    with mongod.lock(timeout=0):
        row = Member.objects.filter(pk=member.pk).first()
        if row and not mongod.process and not _is_being_restarted(row):
            last_error = mongod.last_error()
            _note_crash(row, mongod, last_error)
            _restart(row, last_error, timezone.now(), mongod.isolation.killed_at_mb)


def _note_crash(member: Member, mongod: Mongod, last_error: str) -> None:
    """Stores a crash for a rolling upgrade, which may run on another host. A full disk does not count."""
    if settings.HOME.is_disk_full or os.strerror(errno.ENOSPC) in last_error:
        return
    has_crashed, keeps_ending = mongod.has_crashed, member.restarts >= MAX_SILENT_ENDS
    last_error = last_error or "it keeps exiting without logging an error"
    # One kill for memory is the kernel's doing, and the next start has more.
    if keeps_ending or (has_crashed and not mongod.isolation.oom_error):
        signals.member_crashed.send_robust(None, member=member, last_error=last_error)
    if keeps_ending or has_crashed:
        Member.objects.filter(pk=member.pk).update(last_error=last_error)
        if not member.last_error:
            # Wake a paused operation: it rolls back if it caused the crash, and otherwise pauses again.
            paused = member.deployment.operations.filter(state=OperationState.PAUSED)
            paused.update(state=OperationState.RUNNING, due_at=timezone.now(), progressed_at=timezone.now())


def _is_being_restarted(member: Member) -> bool:
    """Whether an operation with a live worker is restarting the member, and so watches the start itself."""
    held = (
        Operation.objects.on_members()
        .filter(lease__isnull=False, due_at__gt=timezone.now())
        .holding(member.deployment_id)
    )
    return member.planned_restart_at is not None and held.exists()


def _restart(member: Member, last_error: str, now: datetime, killed_at_mb: float) -> None:
    if member.role != MemberRole.DOWN:
        member.record_observation(MemberRole.DOWN, "", now)
    # Its next start has a higher memory limit, which may be all that it needs.
    gets_more_memory = 0 < killed_at_mb < process_control.host_memory_mb()
    delay = timedelta(seconds=BACKOFF.seconds_after(member.restarts))
    if not gets_more_memory and member.restarted_at and now < member.restarted_at + delay:
        return
    restarts = member.restarts + 1
    if settings.HOME.is_disk_full:
        restarts = min(restarts, MAX_RESTARTS_ON_FULL_DISK)
    with transaction.atomic():
        Member.objects.filter(pk=member.pk).update(restarts=restarts, restarted_at=now)
        if not (member.restarts or member.planned_restart_at or killed_at_mb):
            _record_restart(member, last_error)
    processes.start(member)


def _record_restart(member: Member, last_error: str) -> None:
    for database in member.deployment.databases.live():
        # A shared server's log can name any of its sandboxes.
        words = f" Last fatal log line: {last_error}" if last_error and not database.is_sandbox else ""
        message = f"Started {member} of {database} again: it was not running.{words}"
        record_event(database, "member.restarted", message)


def release_leftover_loans() -> None:
    """Releases the loans that an operation could not when it ended or paused, such as without a primary."""
    if not Loan.objects.exists():
        return
    running = Operation.objects.on_members().filter(state=OperationState.RUNNING)
    idle = (
        hosts.deployments_coordinated_here()
        .filter(state=DeploymentState.READY, loans__isnull=False)
        .exclude(pk__in=running.values("deployment"))
    )
    for deployment in idle.distinct():
        with suppress(Timeout, PyMongoError, loans.NotReleased), loans.lock(deployment, timeout=0):
            if not running.holding(deployment.pk).exists():
                paused = deployment.operations.on_members().filter(state=OperationState.PAUSED)
                loans.release(deployment, is_resting=paused.exists())
                loans.release_ended_staging(deployment)
