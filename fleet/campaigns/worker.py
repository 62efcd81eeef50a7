"""What the workers' tasks do. Each is safe to run at any time, and any number of times at once."""

import threading

from django.utils import timezone

from controlplane.concurrency import if_free
from fleet.campaigns import patches, reconcile, triggers
from fleet.notices import delivery

ROUND_SECONDS = 60
# A message that came a moment early would find nothing due, and send no other.
SLACK_SECONDS = 0.1

_ticker = threading.Semaphore(1)
_senders = threading.Semaphore(triggers.SENDERS)


def tend() -> None:
    """Once a minute. It makes up for every lost message, and for a worker that died."""
    _book_next_tick()
    if delivery.due().exists():
        triggers.wake_senders()
    with if_free(_ticker) as free:
        if free:
            patches.start_due()


def advance() -> None:
    """Only a message that found something due is followed by another, so that they cannot multiply."""
    with if_free(_ticker) as free:
        if not free:
            triggers.wake_campaigns(after=1)
        elif reconcile.tick_due():
            _book_next_tick()


def send_notices() -> None:
    # With no place free, the threads that hold them carry on until nothing is due.
    with if_free(_senders) as free:
        if free:
            delivery.send_due()


def _book_next_tick() -> None:
    due_at = reconcile.next_due()
    if due_at and (seconds := (due_at - timezone.now()).total_seconds()) <= ROUND_SECONDS:
        triggers.wake_campaigns(after=max(seconds + SLACK_SECONDS, 0))
