"""Builds the message that a delivery sends."""

from datetime import datetime

from django.conf import settings

from alerts.links import action_of
from alerts.models import Alert, Delivery
from alerts.rules.meter import Action
from alerts.transports.base import Message
from controlplane import runbook
from controlplane.text import one_line


def message_of(delivery: Delivery) -> Message:
    alert = delivery.alert
    if alert is None:
        return _test_message(delivery)
    link = action_of(alert)
    return Message(
        action=Action(delivery.action),
        dedup_key=delivery.meter.dedup_key,
        region=delivery.meter.region,
        severity=alert.severity,
        kind=alert.kind,
        headline=one_line(f"{alert}{'' if alert.is_open else ' (since resolved)'}"),
        summary=one_line(alert.summary),
        advice=alert.rule.advice,
        since=alert.since,
        url=_link(str(alert.public_id)),
        runbook_url=settings.PUBLIC_URL + alert.runbook_path,
        source=one_line(str(alert.database or "")) or "Changeover",
        facts={name: one_line(text) for name, text in _facts(alert).items() if text},
        links={link.label: settings.PUBLIC_URL + link.path} if link else {},
    )


def _facts(alert: Alert) -> dict[str, str]:
    return {
        "Database": str(alert.database or ""),
        "Team": str(alert.team or ""),
        "Severity": alert.severity,
        "Value": alert.measurement,
        "Since": _moment(alert.since),
        "Resolved": _moment(alert.resolved_at) if alert.resolved_at else "",
    }


def _test_message(delivery: Delivery) -> Message:
    return Message(
        action=Action(delivery.action),
        dedup_key=delivery.meter.dedup_key,
        region=delivery.meter.region,
        # As an alert on this channel would be, so that it takes the same way to the same people.
        severity=delivery.channel.min_severity,
        kind="test",
        headline="Test from Changeover",
        summary="Nothing is wrong. This channel works.",
        advice="Nothing.",
        since=delivery.created_at,
        url=_link("settings"),
        runbook_url=settings.PUBLIC_URL + runbook.path_to("Alerts"),
        facts={
            "Team": one_line(str(delivery.team or "The whole fleet")),
            "Asked for": _moment(delivery.created_at),
        },
    )


def _link(page: str) -> str:
    """Returns an alert page's URL, without `reverse`, which would have the worker import every view."""
    return f"{settings.PUBLIC_URL}/alerts/{page}/"


def _moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S} UTC"
