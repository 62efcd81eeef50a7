"""Taking a delivery, and keeping it while the far side is slow."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.models import Case, F, When
from django.utils import timezone

from alerts import meters
from alerts.locks import exclusively
from alerts.models import Delivery, Meter
from alerts.models.deliveries import DeliveryQuerySet
from alerts.rules.catalogue import Severity
from alerts.rules.meter import Action

MOST_URGENT_FIRST = (
    # Or the retries of a few hung channels could take up every thread.
    "channel__keeps_failing",
    Case(When(alert__severity=Severity.CRITICAL, then=0), default=1),
    Case(When(action=Action.TRIGGER, then=0), default=1),
    "attempts",
    "due_at",
)


def ready(now: datetime) -> DeliveryQuerySet:
    """Due, on a channel with nothing in flight: one slow destination holds one thread and no more."""
    busy = Delivery.objects.filter(due_at__gt=now, lease__isnull=False).values("channel")
    return Delivery.objects.due(now).exclude(channel__in=busy)


def take_next(channel_kind: str) -> Delivery | None:
    """A delivery that fails is not due during its back-off, which gives the others their turn."""
    with exclusively():
        now = timezone.now()
        waiting = ready(now).filter(channel__kind=channel_kind).order_by(*MOST_URGENT_FIRST)
        while candidate := waiting.first():
            # Time alone can have made it pointless, in which case the review closes it.
            meters.review(Meter.objects.filter(pk=candidate.meter_id))
            if taken := _take(candidate, now):
                return taken
    return None


def _take(delivery: Delivery, now: datetime) -> Delivery | None:
    row = Delivery.objects.filter(pk=delivery.pk)
    won = row.filter(due_at__lte=now).update(
        lease=uuid.uuid4(),
        due_at=_lease_end(),
        attempts=F("attempts") + 1,
        # A lease that was never given back: its worker may have sent before it died.
        in_doubt=delivery.in_doubt or delivery.lease is not None,
    )
    return (
        row.select_related("meter", "channel", "team", "alert__database", "alert__team").get()
        if won
        else None
    )


@contextmanager
def renewing(delivery: Delivery) -> Iterator[None]:
    done = threading.Event()
    renewer = threading.Thread(target=_renew_until, args=(done, delivery), daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()


def _renew_until(done: threading.Event, delivery: Delivery) -> None:
    while not done.wait(settings.LEASE_SECONDS / 3):
        # At worst the lease runs out, and the message is sent twice.
        with suppress(DatabaseError):
            Delivery.objects.filter(pk=delivery.pk, lease=delivery.lease).update(due_at=_lease_end())
        connection.close()


def _lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)
