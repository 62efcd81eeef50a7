"""Firing and resolving, with their events and deliveries. Called inside `exclusively()`."""

from django.db.models import Q
from django.utils import timezone

from alerts import meters
from alerts.models import Alert, AlertState, Meter, Resolution


def fire(alert: Alert) -> None:
    # A snooze is asked for the unique alert, so it outlasts one occurrence.
    previous = Alert.objects.filter(key=alert.key).order_by("-created_at").first()
    if previous and previous.is_snoozed:
        alert.snoozed_until = previous.snoozed_until
    alert.save()
    alert.tell("alert.fired", f"{alert.severity.capitalize()} alert: {alert}. {alert.summary}")
    meters.attach_alert(alert)


def resolve(alert: Alert, resolution: Resolution) -> None:
    alert.state, alert.resolution, alert.resolved_at = AlertState.RESOLVED, resolution, timezone.now()
    alert.save(update_fields=["state", "resolution", "resolved_at"])
    alert.tell("alert.resolved", f"Alert resolved: {alert}. {resolution.label}")
    meters.review(Meter.objects.filter(Q(alert=alert) | Q(incident_alert=alert)))
