"""Builds the message that a delivery sends."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings

from alerts.links import action_of, subject_of
from alerts.models import Alert, Delivery
from alerts.rules.audiences import Audience
from alerts.rules.meter import Action
from alerts.transports import urls
from alerts.transports.base import Message, shortened
from controlplane import runbook
from controlplane.text import one_line
from controlplane.times.moments import shown
from provisioning.models import Database, Operation

# The Standard Webhooks specification advises payloads below 20 kB.
REASON_LIMIT = 4000
EVENTS = {Action.TRIGGER: "fired", Action.ACKNOWLEDGE: "acknowledged", Action.RESOLVE: "resolved"}

# `Message`, with the fields that every kind of message has in common filled in.
Addressed = Callable[..., Message]


def message_of(delivery: Delivery) -> Message:
    addressed = partial(
        Message,
        id=str(delivery.pk),
        action=Action(delivery.action),
        dedup_key=delivery.meter.dedup_key,
        region=delivery.meter.region,
        happened_at=delivery.created_at,
        allowed_networks=urls.allowed_networks(delivery.channel.is_operators_url),
        signing_secrets=delivery.channel.signing_secrets,
    )
    if delivery.alert:
        return _of_alert(addressed, delivery.alert, Action(delivery.action), delivery.channel.side)
    if delivery.operation:
        return _of_ending(addressed, delivery.operation)
    return _of_test(addressed, delivery)


def _of_alert(addressed: Addressed, alert: Alert, action: Action, side: Audience) -> Message:
    subject, advice, is_trigger = subject_of(alert), alert.advice_for(side), action == Action.TRIGGER
    runbook_url = settings.PUBLIC_URL + alert.runbook_path
    answered_by = alert.acknowledged_via or str(alert.acknowledged_by or "")
    news = {
        Action.TRIGGER: "",
        Action.ACKNOWLEDGE: answered_by and f"Acknowledged by {answered_by}.",
        Action.RESOLVE: f"{alert.get_resolution_display()} The alert was:",
    }
    own = ("kind", "severity", "state", "subject", "value", "threshold", "since", "resolved_at")
    return addressed(
        event=f"alert.{EVENTS[action]}",
        status=(alert.severity if is_trigger else EVENTS[action]).capitalize(),
        severity=alert.severity,
        kind=alert.kind,
        headline=one_line(f"{alert}{' (since resolved)' if is_trigger and not alert.is_open else ''}"),
        summary=one_line(f"{news[action]} {alert.summary}"),
        advice=advice,
        since=alert.since,
        url=_link(f"alerts/{alert.public_id}"),
        runbook_url=runbook_url,
        source=one_line(str(alert.database or "")) or "Changeover",
        facts=_lines(_facts(alert)),
        links={link.label: link.url for link in (subject, action_of(alert)) if link},
        data={
            "id": alert.public_id,
            **{name: getattr(alert, name) for name in own},
            **_whose(alert, alert.database),
            "resolution": alert.resolution or None,
            "acknowledged_by": answered_by or None,
            "advice": advice,
            "link": subject and {"label": subject.label, "url": subject.url},
            "runbook_url": runbook_url,
        },
    )


def _facts(alert: Alert) -> dict[str, str]:
    return {
        "Database": str(alert.database or ""),
        "Team": str(alert.team or ""),
        "Severity": alert.severity,
        "Value": alert.measurement,
        "Since": shown(alert.since),
        "Resolved": shown(alert.resolved_at) if alert.resolved_at else "",
    }


def _of_ending(addressed: Addressed, operation: Operation) -> Message:
    ending, reason = operation.get_state_display(), shortened(one_line(operation.reason), REASON_LIMIT)
    asked_by, finished_at = str(operation.requested_by or ""), operation.finished_at or operation.created_at
    return addressed(
        event=f"operation.{operation.state}",
        status=ending,
        severity="info",
        kind=operation.kind,
        headline=one_line(operation.title),
        summary=reason or f"{ending}.",
        advice="",
        since=finished_at,
        url=_link(f"operations/{operation.pk}"),
        runbook_url=operation.runbook_path and settings.PUBLIC_URL + operation.runbook_path,
        facts=_lines(
            {
                "Database": str(operation.database),
                "Team": str(operation.team),
                "Requested by": asked_by or "Changeover",
                "Ended": shown(finished_at),
            }
        ),
        data={
            **{
                name: getattr(operation, name)
                for name in ("id", "kind", "state", "started_at", "finished_at")
            },
            **_whose(operation, operation.database),
            "reason": reason,
            "requested_by": asked_by or None,
        },
    )


def _of_test(addressed: Addressed, delivery: Delivery) -> Message:
    # As an alert on this channel would be, so that it takes the same way to the same people.
    severity = delivery.channel.min_severity
    return addressed(
        event="channel.test",
        status=severity.capitalize(),
        severity=severity,
        kind="test",
        headline="Test from Changeover",
        summary="Nothing is wrong. This notification channel works.",
        advice="Nothing.",
        since=delivery.created_at,
        url=_link("alerts/settings"),
        runbook_url=settings.PUBLIC_URL + runbook.path_to("Alerts"),
        facts=_lines(
            {"Team": str(delivery.team or "The whole fleet"), "Requested": shown(delivery.created_at)}
        ),
        data={"id": delivery.channel_id, "team": delivery.team_id},
    )


def _whose(row: Alert | Operation, database: Database | None) -> dict[str, Any]:
    return {"team": row.team_id, "database": row.database_id, "database_name": database and database.name}


def _lines(facts: dict[str, str]) -> dict[str, str]:
    return {name: one_line(text) for name, text in facts.items() if text}


def _link(page: str) -> str:
    """Returns a page's URL, without `reverse`, which would have the worker import every view."""
    return f"{settings.PUBLIC_URL}/{page}/"
