"""The alerts worker's tasks. SQL says what is due; a message only wakes a thread."""

import logging
import time
from collections.abc import Callable

from django.conf import settings
from django.db.models import Count
from django.utils import timezone

from alerts import delivery, heartbeat, leases, meters, operations, retention, throttle
from alerts.transports import TRANSPORTS
from controlplane.concurrency import Limit
from controlplane.workers import task

logger = logging.getLogger(__name__)

# The threads of each transport, so that a hung one delays neither the others nor the evaluation.
SENDERS = 3
HOUSEKEEPING_SECONDS = 1800

_senders = {kind: Limit(SENDERS) for kind in TRANSPORTS}
_pacer = throttle.Throttle()
_housekeeping_due = 0.0


@task("alerts.tasks.evaluate", "alerts", every=settings.EVALUATE_SECONDS, limit=Limit(1))
def evaluate() -> None:
    went_well = [_run_logging_errors(part) for part in (*EVALUATION, wake_senders)]
    if settings.HEARTBEAT_URL and all(went_well):
        heartbeat.note_evaluation()
    _run_logging_errors(_clean_up_if_due)


# On the deliveries' own queue, which it so proves.
@task(
    "alerts.tasks.send_heartbeat",
    "deliveries",
    every=settings.HEARTBEAT_SECONDS if settings.HEARTBEAT_URL else None,
    limit=Limit(1),
)
def send_heartbeat() -> None:
    heartbeat.beat()


@task("alerts.tasks.deliver", "deliveries", reserve=SENDERS * len(TRANSPORTS))
def deliver(channel_kind: str) -> None:
    # With no slot free, the threads that have them carry on until nothing is due.
    _senders[channel_kind].run_if_free(lambda: delivery.send_due(channel_kind))


def wake_senders() -> None:
    """Wakes a sender for each channel with a due delivery: new, retried, or left by a dead worker."""
    waiting = (
        leases.ready(timezone.now()).values_list("channel__kind").annotate(Count("channel", distinct=True))
    )
    for channel_kind, channels in waiting:
        for _ in range(min(channels, SENDERS)):
            deliver.apply_async([channel_kind], queue="deliveries", expires=30)


def _clean_up_if_due() -> None:
    """Catches up on failed operations and deletes old rows, at the worker's start and every half hour."""
    global _housekeeping_due
    if time.monotonic() >= _housekeeping_due:
        operations.report_failures(all_history=True)
        _housekeeping_due = time.monotonic() + HOUSEKEEPING_SECONDS
        retention.delete_old()


def _run_logging_errors(part: Callable[[], None]) -> bool:
    try:
        part()
    except Exception:
        logger.exception("A part of the alert evaluation failed; the rest goes on")
        return False
    return True


EVALUATION = (
    _pacer.evaluate_if_due,
    operations.report_failures,
    operations.resolve_due,
    meters.review_ended_suppressions,
)
