"""Messages that make a worker look sooner. Without them, the minute's round finds whatever is due."""

from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.models import Event
from fleet.models import Campaign
from provisioning.engine import dispatch

# Notices have threads of their own in the alerts worker, so that on-call's deliveries never wait for one.
SENDERS = 2


def wake_campaigns(after: float = 0) -> None:
    _send("advance_campaigns", "operations", after)


def after_event(instance: Event, **_: Any) -> None:
    """Wakes the campaigns of an edited version: one may sleep for days, and must halt at a withdrawal."""
    if instance.kind in ("version.edited", "version.deleted"):
        # After the commit: a tick holds its campaign's lock for a while, and then has to see the edit.
        transaction.on_commit(partial(_look_now, instance.data["version"]))


def _look_now(version: str) -> None:
    if Campaign.objects.filter(version=version, due_at__isnull=False).update(due_at=timezone.now()):
        wake_campaigns()


def wake_senders() -> None:
    for _ in range(SENDERS):
        _send("send_notices", "deliveries")


def _send(task: str, queue: str, after: float = 0) -> None:
    transaction.on_commit(partial(dispatch.send, task, queue, after=after, of_app="fleet"))
