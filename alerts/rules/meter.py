"""The meter: what one channel is owed about one unique alert."""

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
    """What the far side has, on a channel that keeps incidents."""

    NONE = "none"
    OPEN = "open"
    ACKNOWLEDGED = "acknowledged"


class Why(StrEnum):
    WINDOW = "window"
    SNOOZE = "snooze"
    REFUSAL = "refusal"


@dataclass(frozen=True)
class Standing:
    """Of the alert's latest occurrence, on one channel."""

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
    other_is_untold: bool = False
    other_is_acknowledged: bool = False


@dataclass(frozen=True)
class Hold:
    until: datetime
    why: Why


def next_move(standing: Standing, now: datetime) -> Action | Hold | None:
    hold = max((hold for hold in _holds(standing) if hold.until > now), key=attrgetter("until"), default=None)
    if standing.incident != Incident.NONE and standing.incident_is_over and not _stands_in(standing, hold):
        return Action.RESOLVE
    if standing.incident == Incident.OPEN and (standing.acknowledged or standing.other_is_acknowledged):
        return Action.ACKNOWLEDGE
    if not (standing.firing and standing.wanted):
        return None
    return hold or Action.TRIGGER


def _stands_in(standing: Standing, hold: Hold | None) -> bool:
    """Whether an old incident is all that the far side has of trouble that goes on."""
    is_back_untold = standing.acknowledged or (standing.firing and hold is not None)
    return standing.other_is_untold or (standing.wanted and is_back_untold)


def _holds(standing: Standing) -> list[Hold]:
    holds = []
    if standing.sent_at and not (standing.came_back and standing.pages_on_return):
        holds.append(Hold(standing.sent_at + WINDOW, Why.WINDOW))
    if standing.snoozed_until:
        holds.append(Hold(standing.snoozed_until, Why.SNOOZE))
    if standing.refused_at:
        holds.append(Hold(standing.refused_at + AFTER_REFUSAL, Why.REFUSAL))
    return holds


def why_withdrawn(standing: Standing, queued_at: datetime, now: datetime) -> str | None:
    """Why a trigger that is still waiting should no longer go. Trouble that is over is told late."""
    if not standing.wanted:
        return "the channel was changed or deleted"
    if standing.acknowledged:
        return "the alert was acknowledged"
    if standing.snoozed_until and standing.snoozed_until > now:
        return "the alert was snoozed"
    already_told = standing.sent_at is not None and not standing.came_back
    if not standing.firing and (already_told or now - queued_at > WINDOW):
        return "the alert has resolved"
    return None
