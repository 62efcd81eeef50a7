"""The bodies of the campaigns' tasks. Each is safe to run at any time, and any number of times at once."""

from django.utils import timezone

from controlplane.concurrency import Limit
from fleet.campaigns import patches, reconcile, triggers
from fleet.notices import delivery

ROUND_SECONDS = 60
# A message that came a moment early would find nothing due, and send no other.
SLACK_SECONDS = 0.1
# A tick is over in less.
BUSY_SECONDS = 0.25

TICKER = Limit(1)


def sweep() -> None:
    """Starts the patches that are due, and makes up for lost messages and dead workers."""
    _schedule_next_tick()
    if delivery.due().exists():
        triggers.wake_senders()
    TICKER.run_if_free(patches.start_due)


def advance() -> None:
    """Ticks the due campaigns. Only a message that found one sends another, so that they cannot multiply."""
    with TICKER.slot() as free:
        if not free:
            triggers.wake_campaigns(after=BUSY_SECONDS)
        elif reconcile.tick_due():
            _schedule_next_tick()


def _schedule_next_tick() -> None:
    due_at = reconcile.next_due()
    if due_at and (seconds := (due_at - timezone.now()).total_seconds()) <= ROUND_SECONDS:
        triggers.wake_campaigns(after=seconds + SLACK_SECONDS if seconds > 0 else 0)
