"""Keeps profilers on, empties them, and turns them off on time. It runs only while one is on."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.utils import timezone

from insights.profiler.collector import collect
from insights.profiler.levels import switch_members
from insights.profiler.models import Profiler
from provisioning.models import DeploymentState, Operation

logger = logging.getLogger(__name__)

USUAL_SECONDS, BRISK_SECONDS = 2, 0.5
# For a member that has yet to be told that the profiler is off.
RETRY_SECONDS = 30
LEASE = timedelta(seconds=30)
# A fifth of what a secondary holds.
MANY_ENTRIES = 200
THREADS = 4

_lock = threading.Lock()
_tender: threading.Thread | None = None
_nudged = threading.Event()


def keep_tending() -> None:
    """A thread, since a message every second would cost more than the work."""
    global _tender
    with _lock:
        _nudged.set()
        if not _tender and Profiler.objects.exclude(due_at=None).exists():
            _tender = threading.Thread(target=_tend_while_needed, name="profilers", daemon=True)
            _tender.start()


def _tend_while_needed() -> None:
    global _tender
    busy: set[UUID] = set()
    with ThreadPoolExecutor(THREADS, "profiler") as pool:
        while True:
            _nudged.clear()
            soonest = _soonest()
            with _lock:
                if not (soonest or _nudged.is_set()):
                    _tender = None
                    break
            for pk in (row.pk for row in soonest if row.due_at and row.due_at <= timezone.now()):
                if pk not in busy:
                    busy.add(pk)
                    pool.submit(_tend_safely, pk, busy)
            _nudged.wait(BRISK_SECONDS)
    connection.close()


def _soonest() -> list[Profiler]:
    try:
        return list(Profiler.objects.exclude(due_at=None).order_by("due_at").only("due_at")[:100])
    except Exception:
        # The next tick begins again.
        logger.exception("Cannot read the profilers")
        return []


def _tend_safely(pk: UUID, busy: set[UUID]) -> None:
    try:
        tend(pk)
    except Exception:
        logger.exception("Cannot tend the profiler of %s", pk)
        connection.close()
    finally:
        busy.discard(pk)


def tend(pk: UUID) -> None:
    """One look at a profiler that is due. A lease keeps looks in order, so the last word is the row's."""
    row, now = Profiler.objects.filter(pk=pk), timezone.now()
    if not row.filter(due_at__lte=now).update(due_at=now + LEASE):
        return
    profiler = row.select_related("database__deployment").prefetch_related("database__deployment__members")[0]
    database = profiler.database
    if database.deleted_at or database.state != DeploymentState.READY:
        row.update(enabled=False, until=None, due_at=None)
        return
    _run_out(profiler)
    unreached = switch_members(profiler)
    entries = collect(profiler, skipped=unreached)
    if not (profiler.enabled or unreached) and row.filter(enabled=False).update(due_at=None, unreached=[]):
        return
    # Until a restarted member is switched again, it records nothing.
    restarts = Operation.objects.active().filter(deployment=database.deployment_id)
    is_brisk = entries >= MANY_ENTRIES or restarts.exists()
    seconds = BRISK_SECONDS if is_brisk else USUAL_SECONDS
    if not profiler.enabled and row.filter(enabled=False).exists():
        seconds = RETRY_SECONDS
    row.update(due_at=timezone.now() + timedelta(seconds=seconds), unreached=unreached)


def _run_out(profiler: Profiler) -> None:
    if profiler.until and profiler.until <= timezone.now():
        with transaction.atomic():
            if Profiler.objects.filter(pk=profiler.pk, until=profiler.until).update(
                enabled=False, until=None
            ):
                profiler.enabled = False
                profiler.database.tell("profiler.off", "The profiler's timer ran out, and turned it off.")
