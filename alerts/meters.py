"""Applies the meter's decisions to SQL. Whatever changes a row runs inside `exclusively()`."""

import hashlib
import uuid
from datetime import datetime

from django.db.models import Q, QuerySet
from django.utils import timezone

from alerts.locks import exclusively
from alerts.models import Alert, AlertChannel, Delivery, DeliveryState, Meter
from alerts.rules.audiences import Audience
from alerts.rules.catalogue import Kind
from alerts.rules.meter import Action, Incident, Suppression, SuppressionReason, decide, why_withdrawn
from alerts.transports import TRANSPORTS
from controlplane.times.moments import shown

# Operators hear of the shared deployment once, and not of each sandbox in it. Some need them, though.
SENT_TO_OPERATORS = ~Q(database__is_sandbox=True) | Q(kind__in=(Kind.OPERATION_STUCK, Kind.LIMIT_REACHED))


def attach_alert(alert: Alert) -> None:
    listening = Q(team=alert.team_id)
    if Alert.objects.filter(SENT_TO_OPERATORS, pk=alert.pk).exists():
        listening |= Q(team=None)
    for channel in AlertChannel.objects.live().filter(listening):
        if channel.side in Audience(alert.audience).sides:
            _attach(channel, alert)
    review(alert.meters.all())


def attach_channel(channel: AlertChannel) -> None:
    """Gives a new or changed channel the alerts that are already open."""
    visible = Q(team=channel.team_id) if channel.team_id else SENT_TO_OPERATORS
    for alert in Alert.objects.open().of(channel.side).filter(visible):
        _attach(channel, alert)
    review(_unsettled(channel))


def retire(channel: AlertChannel) -> None:
    channel.meters.update(retired=True)
    review(_unsettled(channel))
    channel.meters.filter(incident=Incident.NONE).exclude(deliveries__state=DeliveryState.PENDING).update(
        destination=""
    )


def clear_refusals(channel: AlertChannel) -> None:
    refused = list(channel.meters.filter(held_why=SuppressionReason.REFUSAL).values_list("pk", flat=True))
    channel.meters.exclude(refused_at=None).update(refused_at=None)
    review(Meter.objects.filter(pk__in=refused))


def review_ended_suppressions() -> None:
    ended = Meter.objects.filter(held_until__lte=timezone.now())
    if ended.exists():
        with exclusively():
            review(ended)


def review(meters: QuerySet[Meter]) -> None:
    now = timezone.now()
    reviewed = list(meters.select_related("alert", "channel"))
    for meter in reviewed:
        _review(meter, now)
    # An incident at the other severity may have been kept open for one of these.
    for meter in reviewed:
        for other in meter.other_severity.exclude(incident=Incident.NONE):
            _review(other, now)


def queue(meter: Meter, action: Action, now: datetime) -> Delivery:
    alert_id = meter.alert_id if action == Action.TRIGGER else meter.incident_alert_id
    return _log(meter, action=action, alert_id=alert_id, due_at=now)


def queue_single(channel: AlertChannel, key: str, operation_id: uuid.UUID | None = None) -> Delivery:
    """Queues a message that is no alert, and that the 12 hours do not limit: a test, or an ending."""
    target = {"destination": channel.destination, "label": channel.label, "region": channel.region}
    meter = channel.meters.create(key=key, dedup_key=dedup_key(channel, key), retired=True, **target)
    return _log(meter, action=Action.TRIGGER, operation_id=operation_id, due_at=timezone.now())


def dedup_key(channel: AlertChannel, key: str) -> str:
    """Returns PagerDuty's incident key. The fleet's differs, so no team can close the operators' incident."""
    scoped = key if channel.team_id else f"fleet/{key}"
    return "changeover-" + hashlib.sha256(scoped.encode()).hexdigest()[:32]


def note_incident(meter: Meter, trigger: Delivery) -> None:
    if TRANSPORTS[meter.channel.kind].follows_up:
        meter.incident, meter.incident_alert_id = Incident.OPEN, trigger.alert_id


def _review(meter: Meter, now: datetime) -> None:
    pending = meter.deliveries.filter(state=DeliveryState.PENDING).first()
    # A delivery in flight is left alone. The meter is reviewed again when its outcome is recorded.
    if not (pending and (pending.is_in_flight(now) or _keep_or_close(pending, meter, now))):
        if meter.retired and not TRANSPORTS[meter.channel.kind].keeps_incidents:
            meter.incident = Incident.NONE
        _apply_decision(meter, decide(meter.state, now), now)


def _attach(channel: AlertChannel, alert: Alert) -> None:
    meter = Meter.objects.filter(channel=channel, key=alert.key, retired=False)
    if meter.update(alert=alert, refused_at=None) or not channel.takes(alert):
        return
    fields = {
        "channel": channel,
        "alert": alert,
        "destination": channel.destination,
        "label": channel.label,
        "retired": False,
        "refused_at": None,
    }
    # A destination that is used again, by this channel or one in its place, takes up its old meter.
    Meter.objects.update_or_create(
        channel__team=channel.team_id,
        channel__kind=channel.kind,
        key=alert.key,
        fingerprint=hashlib.sha256(channel.destination.encode()).hexdigest(),
        region=channel.region,
        defaults=fields,
        create_defaults=fields | {"dedup_key": dedup_key(channel, alert.key)},
    )


def _unsettled(channel: AlertChannel) -> QuerySet[Meter]:
    waiting = channel.deliveries.exclude(due_at=None).values("meter")
    return channel.meters.filter(
        Q(alert__in=Alert.objects.open()) | Q(pk__in=waiting) | ~Q(incident=Incident.NONE)
    )


def _keep_or_close(pending: Delivery, meter: Meter, now: datetime) -> bool:
    """Whether a pending delivery should still be sent. If not, this closes it."""
    if _is_unwanted(pending, meter):
        _close(pending, "the channel was changed or deleted")
        return False
    if pending.action == Action.RESOLVE and decide(meter.state, now) != Action.RESOLVE:
        # It is queued again when the trouble is over. Untried, it is not worth a line in the log.
        if pending.attempts:
            _close(pending, "the problem is not over")
        else:
            pending.delete()
        return False
    if pending.action != Action.TRIGGER or not pending.alert_id:
        return True
    if reason := why_withdrawn(meter.state, pending.created_at, now):
        _withdraw(pending, meter, reason)
        return False
    if pending.alert_id != meter.alert_id:
        # The alert came back before its last occurrence got through: one message tells of the present one.
        pending.alert_id = meter.alert_id
        pending.save(update_fields=["alert"])
    return True


def _is_unwanted(pending: Delivery, meter: Meter) -> bool:
    """Whether it would go to a former destination, which gets nothing unless it has an incident to close."""
    channel = meter.channel
    if TRANSPORTS[channel.kind].keeps_incidents:
        return False
    if pending.alert_id:
        return meter.retired
    return meter.destination != channel.destination or not (pending.is_test or channel.operation_endings)


def _withdraw(trigger: Delivery, meter: Meter, reason: str) -> None:
    if trigger.in_doubt or trigger.lease:
        note_incident(meter, trigger)
    _close(trigger, reason)


def _close(delivery: Delivery, reason: str) -> None:
    delivery.state = DeliveryState.FAILED if delivery.attempts else DeliveryState.METERED
    delivery.answer = f"{'Given up' if delivery.attempts else 'Not sent'}, because {reason}."
    delivery.due_at = delivery.lease = None
    delivery.save()


def _apply_decision(meter: Meter, decision: Action | Suppression | None, now: datetime) -> None:
    meter.held_until, meter.held_why = (
        (decision.until, decision.why) if isinstance(decision, Suppression) else (None, "")
    )
    if isinstance(decision, Action):
        queue(meter, decision, now)
    elif isinstance(decision, Suppression):
        _log_suppression(meter, decision)
    elif meter.retired and meter.incident == Incident.NONE:
        meter.destination = ""
    meter.save()


def _log_suppression(meter: Meter, suppression: Suppression) -> None:
    """Logs a suppressed occurrence once, unless it already has a delivery that was sent or tried."""
    if not meter.deliveries.filter(alert=meter.alert_id, action=Action.TRIGGER).exists():
        answer = f"Nobody was paged: {meter.hold_reason}. Next page at {shown(suppression.until, 'minutes')}."
        _log(
            meter,
            action=Action.TRIGGER,
            alert_id=meter.alert_id,
            state=DeliveryState.METERED,
            held_until=suppression.until,
            answer=answer,
        )


def _log(meter: Meter, **fields: object) -> Delivery:
    return Delivery.objects.create(
        meter=meter, channel=meter.channel, team_id=meter.channel.team_id, **fields
    )
