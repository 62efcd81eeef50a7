"""The alerts worker's tasks. SQL says what is due; a message only wakes a thread."""

import logging
import threading
import time
from collections.abc import Callable

from celery import shared_task
from django.conf import settings
from django.db.models import Count
from django.utils import timezone

from alerts import delivery, heartbeat, leases, meters, operations, retention, throttle
from alerts.transports import TRANSPORTS
from controlplane.concurrency import if_free

logger = logging.getLogger(__name__)

# Of a worker's 10 threads, each transport can hold this many, which always leaves some for evaluation.
SENDERS = 3
HOUSEKEEPING_SECONDS = 1800

_senders = {kind: threading.BoundedSemaphore(SENDERS) for kind in TRANSPORTS}
_evaluating = threading.Lock()
_heartbeats = threading.Semaphore(1)
_pacer = throttle.Pacer()
_housekeeping_due = 0.0


@shared_task
def evaluate() -> None:
    if not _evaluating.acquire(blocking=False):
        return
    try:
        went_well = [_survive(part) for part in (*EVALUATION, wake_senders)]
        if settings.HEARTBEAT_URL and all(went_well):
            heartbeat.note_evaluation()
        _survive(_keep_house)
    finally:
        _evaluating.release()


@shared_task
def send_heartbeat() -> None:
    with if_free(_heartbeats) as free:
        if free:
            heartbeat.beat()


@shared_task
def deliver(channel_kind: str) -> None:
    # With no place free, the threads that hold them carry on until nothing is due.
    if not _senders[channel_kind].acquire(blocking=False):
        return
    try:
        delivery.send_due(channel_kind)
    finally:
        _senders[channel_kind].release()


def wake_senders() -> None:
    """The sweeper: it covers new deliveries, retries, lost messages and dead workers alike."""
    waiting = (
        leases.ready(timezone.now()).values_list("channel__kind").annotate(Count("channel", distinct=True))
    )
    for channel_kind, channels in waiting:
        for _ in range(min(channels, SENDERS)):
            deliver.apply_async([channel_kind], queue="deliveries", expires=30)


def _keep_house() -> None:
    """At a worker's start, which catches up on the time that it was away, and now and then after it."""
    global _housekeeping_due
    if time.monotonic() >= _housekeeping_due:
        operations.notice_failures(all_history=True)
        _housekeeping_due = time.monotonic() + HOUSEKEEPING_SECONDS
        retention.forget_old()


def _survive(part: Callable[[], None]) -> bool:
    try:
        part()
    except Exception:
        logger.exception("A part of the alert evaluation failed; the rest goes on")
        return False
    return True


EVALUATION = (_pacer.evaluate_if_due, operations.notice_failures, operations.settle, meters.release_holds)
