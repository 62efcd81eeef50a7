"""Keeps profilers on, empties them, and turns them off on time. It runs only while one is on."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from insights.profiler.collector import collect
from insights.profiler.levels import switch_members
from insights.profiler.models import Profiler
from provisioning.models import DeploymentState, Operation

logger = logging.getLogger(__name__)

USUAL_SECONDS, FAST_SECONDS = 2, 0.5
# For a member that has yet to be told that the profiler is off.
RETRY_SECONDS = 30
LEASE = timedelta(seconds=30)
# A fifth of what a secondary holds.
MANY_ENTRIES = 200
THREADS = 4

_lock = threading.Lock()
_poller: threading.Thread | None = None
_woken = threading.Event()


def ensure_polling() -> None:
    """Starts the polling thread if a profiler needs it. A message every second would cost more."""
    global _poller
    with _lock:
        _woken.set()
        if not _poller and Profiler.objects.exclude(due_at=None).exists():
            _poller = threading.Thread(target=_poll_while_needed, name="profilers", daemon=True)
            _poller.start()


def _poll_while_needed() -> None:
    global _poller
    busy: set[UUID] = set()
    with ThreadPoolExecutor(THREADS, "profiler") as pool:
        while True:
            _woken.clear()
            soonest = _soonest()
            with _lock:
                if not (soonest or _woken.is_set()):
                    _poller = None
                    break
            for pk in (row.pk for row in soonest if row.due_at and row.due_at <= timezone.now()):
                if pk not in busy:
                    busy.add(pk)
                    pool.submit(_poll_logging_errors, pk, busy)
            _woken.wait(FAST_SECONDS)
    connection.close()


def _soonest() -> list[Profiler]:
    try:
        return list(Profiler.objects.exclude(due_at=None).order_by("due_at").only("due_at")[:100])
    except Exception:
        # The next tick begins again.
        logger.exception("Cannot read the profilers")
        return []


def _poll_logging_errors(pk: UUID, busy: set[UUID]) -> None:
    try:
        poll(pk)
    except Exception:
        logger.exception("Cannot tend the profiler of %s", pk)
        connection.close()
    finally:
        busy.discard(pk)


def poll(pk: UUID) -> None:
    """Polls a profiler if it is due. A lease keeps polls in order, so members end up as the row says."""
    row, now = Profiler.objects.filter(pk=pk), timezone.now()
    if not row.filter(due_at__lte=now).update(due_at=now + LEASE):
        return
    profiler = row.select_related("database__deployment").prefetch_related("database__deployment__members")[0]
    database = profiler.database
    if database.deleted_at or database.state != DeploymentState.READY:
        row.update(enabled=False, until=None, due_at=None)
        return
    _turn_off_if_expired(profiler)
    unreached = switch_members(profiler)
    entries = collect(profiler, skipped=unreached)
    if not (profiler.enabled or unreached) and row.filter(enabled=False).update(due_at=None, unreached=[]):
        return
    # Until a restarted member is switched again, it records nothing.
    restarts = Operation.objects.active().filter(deployment=database.deployment_id)
    is_busy = entries >= MANY_ENTRIES or restarts.exists()
    seconds = FAST_SECONDS if is_busy else USUAL_SECONDS
    if not profiler.enabled and row.filter(enabled=False).exists():
        seconds = RETRY_SECONDS
    row.update(due_at=timezone.now() + timedelta(seconds=seconds), unreached=unreached)


def _turn_off_if_expired(profiler: Profiler) -> None:
    if profiler.until and profiler.until <= timezone.now():
        with transaction.atomic():
            if Profiler.objects.filter(pk=profiler.pk, until=profiler.until).update(
                enabled=False, until=None
            ):
                profiler.enabled = False
                record_event(
                    profiler.database,
                    "profiler.off",
                    "The profiler turned itself off, because its time was up.",
                )
