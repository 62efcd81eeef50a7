"""Acknowledging and snoozing alerts."""

from datetime import datetime, timedelta

from django.utils import timezone

from alerts import lifecycle, meters, visibility
from alerts.locks import exclusively
from alerts.models import Alert, Meter
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict, Refusal
from controlplane.times.moments import shown

LONGEST_SNOOZE_MINUTES = 7 * 24 * 60


def acknowledge(alert: Alert, actor: User) -> None:
    with exclusively():
        _require_open(alert, actor)
        lifecycle.acknowledge(alert, visibility.audience_of(actor, alert), actor)


def snooze(alert: Alert, minutes: int, actor: User) -> None:
    """Snoozes an alert. 0 minutes ends the snooze, even from an occurrence that has resolved."""
    if not 0 <= minutes <= LONGEST_SNOOZE_MINUTES:
        cause = f"A snooze lasts at most 7 days ({LONGEST_SNOOZE_MINUTES} minutes); 0 ends it."
        raise Refusal("invalid_snooze", cause, field="minutes")
    with exclusively():
        if minutes:
            _require_open(alert, actor)
        now, audience = timezone.now(), visibility.audience_of(actor, alert)
        until = now + timedelta(minutes=minutes) if minutes else None
        for earlier in Alert.objects.filter(key=alert.key, snoozed_until__gt=now).of(audience):
            _snooze_until(lifecycle.rows_for(earlier, audience), until)
        rows = lifecycle.rows_for(alert, audience)
        _snooze_until(rows, until)
        for row in rows:
            if until:
                record_event(
                    row,
                    "alert.snoozed",
                    f"Snoozed the alert “{row}” until {shown(until, 'minutes')}.",
                    actor,
                )
            else:
                record_event(row, "alert.snooze_ended", f"Ended the snooze of the alert “{row}”.", actor)
        meters.review(Meter.objects.filter(key=alert.key))


def _snooze_until(rows: list[Alert], until: datetime | None) -> None:
    Alert.objects.filter(pk__in=[row.pk for row in rows]).update(snoozed_until=until)


def _require_open(alert: Alert, actor: User) -> None:
    if not alert.with_twin.of(visibility.audience_of(actor, alert)).open().exists():
        raise Conflict("alert_resolved", "This alert has already resolved.")
