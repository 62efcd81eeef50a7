"""Fires, splits, acknowledges and resolves alerts, with their deliveries. Call inside `exclusively()`."""

import copy
import uuid

from django.db.models import Q
from django.utils import timezone

from alerts import meters
from alerts.models import Alert, AlertState, Delivery, Meter, Resolution
from alerts.rules.audiences import Audience, by_audience
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User


def fire(alert: Alert) -> None:
    audience = Audience(alert.audience)
    occurrences = Alert.objects.filter(key=alert.key).order_by("-created_at")
    # A snooze is asked for the unique alert, so it outlasts one occurrence.
    previous = {side: occurrences.of(side).first() for side in audience.sides}
    snoozes = {side: row.snoozed_until if row and row.is_snoozed else None for side, row in previous.items()}
    # The other side may have had it for a while, by its own tuning.
    alert.twin_of = occurrences.open().filter(twin_of=None, twin=None).first()
    alert.save()
    record_event(alert, "alert.fired", f"{alert.severity.capitalize()} alert: {alert}. {alert.summary}")
    for side, until in by_audience(snoozes).items():
        for row in rows_for(alert, side):
            row.snoozed_until = until
            row.save(update_fields=["snoozed_until"])
            meters.attach_alert(row)


def acknowledge(alert: Alert, audience: Audience, actor: User | None = None, via: str = "") -> None:
    """Acknowledges an alert for a user, or for the person elsewhere whom `via` names."""
    for row in rows_for(alert, audience):
        if row.state == AlertState.FIRING:
            row.state, row.acknowledged_by, row.acknowledged_via = AlertState.ACKNOWLEDGED, actor, via
            row.acknowledged_at = timezone.now()
            row.save()
            message = f"Acknowledged the alert “{row}”{via and f' for {via}'}."
            record_event(row, "alert.acknowledged", message, actor)
            meters.review(row.meters.all())


def resolve(alert: Alert, resolution: Resolution) -> None:
    alert.state, alert.resolution, alert.resolved_at = AlertState.RESOLVED, resolution, timezone.now()
    alert.save(update_fields=["state", "resolution", "resolved_at"])
    record_event(alert, "alert.resolved", f"Alert resolved: {alert}. {resolution.label}")
    meters.review(Meter.objects.filter(Q(alert=alert) | Q(incident_alert=alert)))


def rows_for(alert: Alert, audience: Audience) -> list[Alert]:
    """Returns the rows of an occurrence that this audience may change, first splitting a shared one."""
    if audience != Audience.EVERYONE:
        for shared in alert.with_twin.filter(audience=Audience.EVERYONE):
            _split(shared)
    return list(alert.with_twin.of(audience))


def _split(alert: Alert) -> None:
    """Leaves the row to the team, and moves the fleet's meters and deliveries to a twin."""
    twin = copy.copy(alert)
    twin.pk, twin.audience, twin.twin_of = uuid.uuid4(), Audience.OPERATORS, alert
    alert.audience = Audience.TEAM
    alert.save(update_fields=["audience"])
    twin.save(force_insert=True)
    for field in ("alert", "sent_alert", "incident_alert"):
        Meter.objects.filter(key=alert.key, channel__team=None, **{field: alert}).update(**{field: twin})
    Delivery.objects.filter(team=None, alert=alert).update(alert=twin)
