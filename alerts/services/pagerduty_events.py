"""Applies what people do in PagerDuty, which tells of it through a V3 webhook."""

from datetime import datetime, timedelta
from typing import Annotated

import msgspec

from alerts import lifecycle, meters
from alerts.locks import exclusively
from alerts.models import Alert, AlertChannel, AlertState, Meter
from alerts.rules.audiences import Audience
from alerts.rules.meter import Incident
from alerts.transports import pagerduty
from controlplane.accounts.events import record_event
from controlplane.text import one_line

ACKNOWLEDGED, UNACKNOWLEDGED = "incident.acknowledged", "incident.unacknowledged"
CLOCK_SKEW = timedelta(seconds=5)


class Agent(msgspec.Struct):
    summary: str | None = None


class IncidentData(msgspec.Struct):
    incident_key: str | None = None
    title: str | None = None


class Event(msgspec.Struct):
    event_type: str
    occurred_at: Annotated[datetime, msgspec.Meta(tz=True)]
    agent: Agent | None = None
    data: IncidentData | None = None


class Payload(msgspec.Struct):
    event: Event


def apply(channel: AlertChannel, event: Event) -> None:
    """Acknowledges an alert, or takes that back, for the channel's own side only."""
    if event.event_type not in (ACKNOWLEDGED, UNACKNOWLEDGED) or not event.data:
        return
    with exclusively():
        meter = _meter_of(channel, event.data)
        if not (meter and meter.alert and meter.alert.is_open) or _is_stale(event, meter, meter.alert):
            return
        meter.answered_at = event.occurred_at
        # An alert without a team has no other side.
        audience = channel.side if meter.alert.team_id else Audience.EVERYONE
        if event.event_type == ACKNOWLEDGED:
            _acknowledge(meter, meter.alert, audience, event)
        else:
            _take_back(meter, meter.alert, audience)


def _meter_of(channel: AlertChannel, incident: IncidentData) -> Meter | None:
    own = channel.meters.filter(retired=False).select_related("alert")
    if meter := own.filter(dedup_key=one_line(incident.incident_key or "")).first():
        return meter
    reference = pagerduty.reference_in(incident.title or "")
    return own.filter(dedup_key__endswith=reference).first() if reference else None


def _is_stale(event: Event, meter: Meter, alert: Alert) -> bool:
    """Whether it is of an earlier occurrence, repeated or overtaken. The signature covers no sending time."""
    if meter.answered_at and event.occurred_at <= meter.answered_at:
        return True
    return event.occurred_at < alert.created_at - CLOCK_SKEW


def _acknowledge(meter: Meter, alert: Alert, audience: Audience, event: Event) -> None:
    # First, so that PagerDuty is not told what it has just said.
    if meter.incident == Incident.OPEN:
        meter.incident = Incident.ACKNOWLEDGED
    meter.save(update_fields=["incident", "answered_at"])
    who = one_line((event.agent and event.agent.summary) or "")[:100]
    lifecycle.acknowledge(alert, audience, via=f"{who} in PagerDuty" if who else "someone in PagerDuty")


def _take_back(meter: Meter, alert: Alert, audience: Audience) -> None:
    """Makes the alert fire again, as after PagerDuty's timeout, unless it was acknowledged here."""
    answered = alert.with_twin.of(audience).filter(state=AlertState.ACKNOWLEDGED)
    rows = list(answered.exclude(acknowledged_via=""))
    if rows and meter.incident == Incident.ACKNOWLEDGED:
        meter.incident = Incident.OPEN
    meter.save(update_fields=["incident", "answered_at"])
    for row in rows:
        row.state, row.acknowledged_at, row.acknowledged_via = AlertState.FIRING, None, ""
        row.save()
        record_event(
            row, "alert.unacknowledged", f"The alert “{row}” is no longer acknowledged in PagerDuty."
        )
        meters.review(row.meters.all())
