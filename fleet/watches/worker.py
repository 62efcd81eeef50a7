"""The bodies of the watches' tasks. Each is safe to run at any time, and any number of times at once."""

from django.utils import timezone

from fleet.campaigns.worker import ROUND_SECONDS, SLACK_SECONDS
from fleet.watches import reconcile, triggers


def advance() -> None:
    """Looks at the due watches. Only a message that found one sends another, so that they cannot multiply."""
    if reconcile.look_at_due():
        schedule_next_look()


def schedule_next_look() -> None:
    due_at = reconcile.next_due()
    if due_at and (seconds := (due_at - timezone.now()).total_seconds()) <= ROUND_SECONDS:
        triggers.wake(after=max(seconds + SLACK_SECONDS, 0))
