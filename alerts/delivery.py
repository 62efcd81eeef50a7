"""Sends deliveries and records their outcomes. No transaction is open while a destination is called."""

import logging
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from alerts import leases, meters
from alerts.locks import exclusively
from alerts.messages import message_of
from alerts.models import AlertChannel, Delivery, DeliveryState, Meter
from alerts.rules.meter import WINDOW, Action, Incident
from alerts.transports import TRANSPORTS
from alerts.transports.base import Refused, SendError, Throttled, shortened
from controlplane.backoff import Backoff
from controlplane.leases import held_on
from controlplane.text import one_line

logger = logging.getLogger(__name__)

ANSWER_LIMIT = 500
BACKOFF = Backoff((1, 5, 15, 30, 30, 60, 120, 300))
FAILURES_THAT_COUNT = 3
MINUTE = timedelta(minutes=1)

# The destination's answer, or what went wrong.
Outcome = str | SendError


def send_due(channel_kind: str) -> None:
    while delivery := leases.take_next(channel_kind):
        with held_on(delivery, settings.LEASE_SECONDS).kept():
            outcome = attempt(delivery)
        record(delivery, outcome)


def attempt(delivery: Delivery) -> Outcome:
    try:
        return TRANSPORTS[delivery.channel.kind].send(delivery.meter.destination, message_of(delivery))
    except SendError as error:
        return error
    except Exception as error:
        # A fault of our own must show in the log and as a failing channel, and must not stop the others.
        logger.exception("Delivery %s could not be made", delivery.pk)
        return SendError(f"Changeover could not send it ({type(error).__name__}). Its log has more.")


def record(taken: Delivery, outcome: Outcome) -> None:
    with exclusively():
        delivery = Delivery.objects.select_related("meter__channel").filter(pk=taken.pk).first()
        if delivery is None:
            return
        meter, now = delivery.meter, timezone.now()
        if delivery.lease == taken.lease:
            _record_own(delivery, outcome, now)
        elif taken.action == Action.TRIGGER and isinstance(outcome, str) and meter.incident == Incident.NONE:
            # This worker stalled, and its trigger may have landed after another worker's resolve.
            meters.note_incident(meter, taken)
            meter.destination = taken.meter.destination
            meter.save()
        meters.review(Meter.objects.filter(pk=meter.pk))


def _record_own(delivery: Delivery, outcome: Outcome, now: datetime) -> None:
    delivery.answer = shortened(one_line(str(outcome)), ANSWER_LIMIT)
    delivery.lease = delivery.due_at = None
    if isinstance(outcome, SendError):
        _failed(delivery, outcome, now)
    else:
        _sent(delivery, now)
    delivery.save()
    delivery.meter.save()
    # What an earlier destination answers says nothing of the channel as it is now.
    meter, channel = delivery.meter, delivery.meter.channel
    if (meter.destination, meter.region) == (channel.destination, channel.region):
        _update_channel_health(channel, delivery, outcome, now)


def _sent(delivery: Delivery, now: datetime) -> None:
    meter = delivery.meter
    delivery.state, delivery.sent_at = DeliveryState.SENT, now
    if delivery.action == Action.TRIGGER:
        meter.sent_at, meter.sent_alert_id, meter.refused_at = now, delivery.alert_id, None
        meters.note_incident(meter, delivery)
    else:
        _followed_up(meter, delivery)


def _failed(delivery: Delivery, error: SendError, now: datetime) -> None:
    delivery.last_error = delivery.answer
    delivery.in_doubt |= error.in_doubt
    is_trigger = delivery.action == Action.TRIGGER
    if not isinstance(error, Refused) and _is_retried(delivery, now):
        delivery.due_at = now + timedelta(seconds=BACKOFF.seconds_after(delivery.attempts))
        return
    delivery.state = DeliveryState.FAILED
    if not is_trigger:
        _followed_up(delivery.meter, delivery)
        return
    delivery.meter.refused_at = now
    if delivery.in_doubt:
        meters.note_incident(delivery.meter, delivery)


def _is_retried(delivery: Delivery, now: datetime) -> bool:
    """Whether a failed attempt gets another. The meter decides when an alert's trigger is given up."""
    is_trigger = delivery.action == Action.TRIGGER
    # Someone is waiting for the result of a test, so it is tried once.
    if delivery.is_test and is_trigger:
        return False
    if TRANSPORTS[delivery.channel.kind].keeps_incidents or (is_trigger and delivery.alert_id):
        return True
    return now - delivery.created_at < WINDOW


def _followed_up(meter: Meter, delivery: Delivery) -> None:
    meter.incident = Incident.NONE if delivery.action == Action.RESOLVE else Incident.ACKNOWLEDGED


def _update_channel_health(
    channel: AlertChannel, delivery: Delivery, outcome: Outcome, now: datetime
) -> None:
    was_failing = channel.keeps_failing
    if not isinstance(outcome, SendError):
        channel.keeps_failing, channel.last_error = False, ""
        channel.paused_until = _rate_limit_end(channel, now)
    elif not delivery.is_test:
        channel.keeps_failing |= isinstance(outcome, Refused) or delivery.attempts >= FAILURES_THAT_COUNT
        channel.last_error = delivery.answer
    if isinstance(outcome, Throttled):
        pause = timedelta(seconds=outcome.seconds or BACKOFF.seconds_after(delivery.attempts))
        channel.paused_until = now + pause
    channel.save(update_fields=["keeps_failing", "last_error", "paused_until"])
    if was_failing and delivery.is_test and not channel.keeps_failing:
        meters.clear_refusals(channel)


def _rate_limit_end(channel: AlertChannel, now: datetime) -> datetime | None:
    if not (limit := TRANSPORTS[channel.kind].per_minute):
        return None
    recent = channel.deliveries.filter(sent_at__gt=now - MINUTE).order_by("-sent_at")
    oldest_that_counts = recent.values_list("sent_at", flat=True)[limit - 1 : limit].first()
    return oldest_that_counts + MINUTE if oldest_that_counts else None
