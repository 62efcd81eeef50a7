"""What a person does about an alert."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from alerts import meters
from alerts.locking import exclusively
from alerts.models import Alert, AlertState, Meter
from controlplane.accounts.models import User
from controlplane.refusals import Conflict, Refusal

LONGEST_SNOOZE_MINUTES = 7 * 24 * 60


def acknowledge(alert: Alert, actor: User) -> None:
    with exclusively():
        _require_open(alert)
        if alert.state == AlertState.ACKNOWLEDGED:
            return
        alert.state, alert.acknowledged_by, alert.acknowledged_at = (
            AlertState.ACKNOWLEDGED,
            actor,
            timezone.now(),
        )
        alert.save()
        alert.tell("alert.acknowledged", f"Acknowledged the alert “{alert}”.", actor)
        meters.review(alert.meters.all())


def snooze(alert: Alert, minutes: int, actor: User) -> None:
    """0 minutes ends a snooze, which outlasts the occurrence and so can be ended from a resolved one."""
    if not 0 <= minutes <= LONGEST_SNOOZE_MINUTES:
        cause = f"A snooze lasts at most 7 days ({LONGEST_SNOOZE_MINUTES} minutes); 0 ends it."
        raise Refusal("invalid_snooze", cause, field="minutes")
    with exclusively():
        if minutes:
            _require_open(alert)
        now = timezone.now()
        until = now + timedelta(minutes=minutes) if minutes else None
        Alert.objects.filter(Q(pk=alert.pk) | Q(key=alert.key, snoozed_until__gt=now)).update(
            snoozed_until=until
        )
        alert.refresh_from_db()
        if until:
            alert.tell(
                "alert.snoozed", f"Snoozed the alert “{alert}” until {until:%Y-%m-%d %H:%M} UTC.", actor
            )
        else:
            alert.tell("alert.snooze_ended", f"Ended the snooze of the alert “{alert}”.", actor)
        meters.review(Meter.objects.filter(key=alert.key))


def _require_open(alert: Alert) -> None:
    alert.refresh_from_db()
    if not alert.is_open:
        raise Conflict("alert_resolved", "This alert has already resolved.")
