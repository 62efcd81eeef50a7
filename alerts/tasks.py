"""The alerts worker's tasks. SQL says what is due; a message only wakes a thread."""

import logging
import threading
import time
from collections.abc import Callable

from celery import shared_task
from django.db.models import Count
from django.utils import timezone

from alerts import leases, meters, operations, pacing, retention, sending
from alerts.transports import TRANSPORTS

logger = logging.getLogger(__name__)

# Of a worker's 10 threads, each transport can hold this many, which always leaves some for evaluation.
SENDERS = 3
HOUSEKEEPING_SECONDS = 1800

_senders = {kind: threading.BoundedSemaphore(SENDERS) for kind in TRANSPORTS}
_evaluating = threading.Lock()
_pacer = pacing.Pacer()
_housekeeping_due = 0.0


@shared_task
def evaluate() -> None:
    if not _evaluating.acquire(blocking=False):
        return
    try:
        for part in (*EVALUATION, wake_senders, _keep_house):
            _survive(part)
    finally:
        _evaluating.release()


@shared_task
def deliver(channel_kind: str) -> None:
    # With no place free, the threads that hold them carry on until nothing is due.
    if not _senders[channel_kind].acquire(blocking=False):
        return
    try:
        sending.send_due(channel_kind)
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


def _survive(part: Callable[[], None]) -> None:
    try:
        part()
    except Exception:
        logger.exception("A part of the alert evaluation failed; the rest goes on")


EVALUATION = (_pacer.evaluate_if_due, operations.notice_failures, operations.settle, meters.release_holds)
