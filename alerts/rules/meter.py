"""The meter: decides what to send to one channel about one unique alert, and when."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from operator import attrgetter

WINDOW = timedelta(hours=12)
# Repeating a refused message cannot help, but whoever refused it may have been put right since.
AFTER_REFUSAL = timedelta(hours=1)


class Action(StrEnum):
    TRIGGER = "trigger"
    ACKNOWLEDGE = "acknowledge"
    RESOLVE = "resolve"


class Incident(StrEnum):
    """The state of the incident at the destination, on a channel that keeps incidents."""

    NONE = "none"
    OPEN = "open"
    ACKNOWLEDGED = "acknowledged"


class SuppressionReason(StrEnum):
    WINDOW = "window"
    SNOOZE = "snooze"
    REFUSAL = "refusal"


@dataclass(frozen=True)
class MeterState:
    """The state of an alert's latest occurrence on one channel."""

    firing: bool
    acknowledged: bool = False
    snoozed_until: datetime | None = None
    # The channel still exists, still has this destination, and takes this severity.
    wanted: bool = True
    sent_at: datetime | None = None
    # What was sent then was an earlier occurrence.
    came_back: bool = False
    # The alert is critical, and the channel has opted in.
    pages_on_return: bool = False
    refused_at: datetime | None = None
    incident: Incident = Incident.NONE
    # The occurrence that opened the incident has resolved.
    incident_is_over: bool = False
    # The other severity of the same rule and subject is open, and has no incident on this channel.
    other_is_unsent: bool = False
    other_is_acknowledged: bool = False


@dataclass(frozen=True)
class Suppression:
    until: datetime
    why: SuppressionReason


def decide(state: MeterState, now: datetime) -> Action | Suppression | None:
    suppression = max(
        (suppression for suppression in _suppressions(state) if suppression.until > now),
        key=attrgetter("until"),
        default=None,
    )
    if (
        state.incident != Incident.NONE
        and state.incident_is_over
        and not _keeps_incident_open(state, suppression)
    ):
        return Action.RESOLVE
    if state.incident == Incident.OPEN and (state.acknowledged or state.other_is_acknowledged):
        return Action.ACKNOWLEDGE
    if not (state.firing and state.wanted):
        return None
    return suppression or Action.TRIGGER


def _keeps_incident_open(state: MeterState, suppression: Suppression | None) -> bool:
    """Whether an old incident must stay open, as the destination's only record of an ongoing problem."""
    is_back_unsent = state.acknowledged or (state.firing and suppression is not None)
    return state.other_is_unsent or (state.wanted and is_back_unsent)


def _suppressions(state: MeterState) -> list[Suppression]:
    suppressions = []
    if state.sent_at and not (state.came_back and state.pages_on_return):
        suppressions.append(Suppression(state.sent_at + WINDOW, SuppressionReason.WINDOW))
    if state.snoozed_until:
        suppressions.append(Suppression(state.snoozed_until, SuppressionReason.SNOOZE))
    if state.refused_at:
        suppressions.append(Suppression(state.refused_at + AFTER_REFUSAL, SuppressionReason.REFUSAL))
    return suppressions


def why_withdrawn(state: MeterState, queued_at: datetime, now: datetime) -> str | None:
    """Says why a pending trigger should be dropped. A problem that is over is still reported, late."""
    if not state.wanted:
        return "the channel was changed or deleted"
    if state.acknowledged:
        return "the alert was acknowledged"
    if state.snoozed_until and state.snoozed_until > now:
        return "the alert was snoozed"
    already_sent = state.sent_at is not None and not state.came_back
    if not state.firing and (already_sent or now - queued_at > WINDOW):
        return "the alert has resolved"
    return None
