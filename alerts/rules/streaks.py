"""When a condition has held long enough to fire, and when it has been clear long enough to resolve."""

from dataclasses import dataclass, replace
from datetime import datetime

# Clear time takes back held time at this rate. Even spells of bad and good ripen; lone readings never do.
DRAIN = 0.5


@dataclass(frozen=True)
class Timing:
    hold: float
    clear: float
    # Nothing is known of the time between two readings that are further apart than this.
    longest_gap: float


@dataclass(frozen=True)
class Streak:
    """A condition, from the first reading in which it holds until it has been clear for long enough."""

    since: datetime
    read_at: datetime
    # In the last reading; None if that told nothing.
    holds: bool | None = True
    held_seconds: float = 0
    ripe: bool = False
    clear_since: datetime | None = None


def advance(streak: Streak | None, holds: bool | None, at: datetime, timing: Timing) -> Streak | None:
    """Returns the streak after a reading taken `at`. Time counts between readings, not on the clock."""
    if streak is None:
        return _begun(at, timing) if holds else None
    if holds is None:
        return replace(streak, holds=None, clear_since=None)
    if at <= streak.read_at:
        return streak
    if not streak.ripe and (at - streak.read_at).total_seconds() > max(timing.clear, timing.longest_gap):
        return advance(None, holds, at, timing)
    return _still_holding(streak, at, timing) if holds else _clearing(streak, at, timing)


def _begun(at: datetime, timing: Timing) -> Streak:
    return Streak(since=at, read_at=at, ripe=timing.hold <= 0)


def _still_holding(streak: Streak, at: datetime, timing: Timing) -> Streak:
    if streak.ripe:
        # Unchanged while it goes on, so that a firing alert costs no writes.
        return streak if streak.holds else replace(streak, read_at=at, holds=True, clear_since=None)
    if not streak.holds and not streak.held_seconds:
        return _begun(at, timing)
    held = streak.held_seconds + _unbroken_seconds(streak, True, at, timing)
    return Streak(streak.since, at, held_seconds=held, ripe=held >= timing.hold)


def _clearing(streak: Streak, at: datetime, timing: Timing) -> Streak | None:
    unbroken = _unbroken_seconds(streak, False, at, timing)
    clear_since = streak.clear_since if unbroken and streak.clear_since else at
    if (at - clear_since).total_seconds() >= timing.clear:
        return None
    held = max(0.0, streak.held_seconds - DRAIN * unbroken)
    return replace(streak, read_at=at, holds=False, held_seconds=held, clear_since=clear_since)


def _unbroken_seconds(streak: Streak, holds: bool, at: datetime, timing: Timing) -> float:
    gap = (at - streak.read_at).total_seconds()
    return gap if streak.holds is holds and gap <= timing.longest_gap else 0
