"""Chooses the next delivery to send, and leases it."""

from datetime import datetime

from django.conf import settings
from django.db.models import Case, F, Q, When
from django.utils import timezone

from alerts import meters
from alerts.locks import exclusively
from alerts.models import Delivery, Meter
from alerts.models.deliveries import DeliveryQuerySet
from alerts.rules.catalogue import Severity
from alerts.rules.meter import Action
from controlplane import leases

MOST_URGENT_FIRST = (
    Case(When(alert__severity=Severity.CRITICAL, then=0), default=1),
    Case(When(operation=None, then=0), default=1),
    # Or a team with slow webhooks could keep on-call's messages waiting.
    Case(When(team=None, then=0), default=1),
    Case(When(action=Action.TRIGGER, then=0), default=1),
    "attempts",
    "due_at",
)


def ready(now: datetime) -> DeliveryQuerySet:
    """Returns the due deliveries of channels with none in flight, so a slow destination uses one thread."""
    return Delivery.objects.due(now).exclude(channel__in=_in_flight(now).values("channel"))


def _in_flight(now: datetime) -> DeliveryQuerySet:
    return Delivery.objects.filter(due_at__gt=now, lease__isnull=False)


def take_next(channel_kind: str) -> Delivery | None:
    """Leases the most urgent delivery that is ready. One in its back-off is not due, so others go first."""
    with exclusively():
        now = timezone.now()
        served = _in_flight(now).filter(channel__kind=channel_kind).values("team")
        # Or a few hung channels, or one team's slow ones, could take up every thread.
        fair = ("channel__keeps_failing", Case(When(team__in=served, then=1), default=0))
        waiting = ready(now).filter(channel__kind=channel_kind).order_by(*fair, *MOST_URGENT_FIRST)
        while candidate := waiting.first():
            # Time alone can have made it pointless, in which case the review closes it.
            meters.review(Meter.objects.filter(pk=candidate.meter_id))
            if taken := _take(candidate, now):
                return taken
    return None


def _take(delivery: Delivery, now: datetime) -> Delivery | None:
    lease = leases.take(
        Delivery.objects.filter(pk=delivery.pk),
        Q(due_at__lte=now),
        settings.LEASE_SECONDS,
        attempts=F("attempts") + 1,
        # A lease that was never released: its worker may have sent before it died.
        in_doubt=delivery.in_doubt or delivery.lease is not None,
    )
    related = ("meter", "channel", "team", "alert__database", "alert__team", "operation__database")
    return lease.row.select_related(*related).get() if lease else None
