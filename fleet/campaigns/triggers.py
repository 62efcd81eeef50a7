"""Messages that make a worker look sooner. Without them, the minute's round finds whatever is due."""

from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.models import Event
from fleet.models import Campaign, Target, TargetState
from provisioning.engine import dispatch
from provisioning.models import OperationKind

# Notices have threads of their own in the alerts worker, so that on-call's deliveries never wait for one.
SENDERS = 2
ENDINGS = ("operation.succeeded", "operation.failed", "operation.rolled_back", "operation.cancelled")


def wake_campaigns(after: float = 0) -> None:
    _send("advance_campaigns", "operations", after)


def after_event(instance: Event, **_: Any) -> None:
    """Wakes a campaign when one of its changes ends, and when its version is edited, such as withdrawn."""
    if instance.kind in ("version.edited", "version.deleted"):
        look_now(version=instance.data["version"], due_at__isnull=False)
    elif instance.kind in ENDINGS and instance.data.get("operation_kind") == OperationKind.CHANGE_VERSION:
        # Every campaign with a running change, since the limit per host is shared.
        look_now(pk__in=Target.objects.filter(state=TargetState.RUNNING).values("campaign"))


def look_now(**which: Any) -> None:
    """Makes those campaigns due after the commit, since a tick that is under way cannot see it yet."""

    def make_due() -> None:
        if Campaign.objects.filter(**which).update(due_at=timezone.now()):
            wake_campaigns()

    transaction.on_commit(make_due, robust=True)


def wake_senders() -> None:
    for _ in range(SENDERS):
        _send("send_notices", "deliveries")


def _send(task: str, queue: str, after: float = 0) -> None:
    transaction.on_commit(partial(dispatch.send, task, queue, after=after, of_app="fleet"))
