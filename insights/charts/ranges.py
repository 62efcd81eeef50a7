"""The spans of time that charts cover, and how finely."""

from contextlib import suppress
from dataclasses import dataclass

from controlplane.refusals import Refusal
from controlplane.times.durations import read_duration
from insights.history.tiers import DAY, DAYS, HOUR, HOURS, MINUTES, RAW, Tier

FINEST_STEP = 10


@dataclass(frozen=True)
class Range:
    label: str
    length: int
    tier: Tier

    @property
    def step(self) -> int:
        """Return the seconds between two values."""
        return self.tier.step or FINEST_STEP


RANGES = {
    "1h": Range("1 hour", HOUR, RAW),
    "6h": Range("6 hours", 6 * HOUR, MINUTES),
    "1d": Range("1 day", DAY, MINUTES),
    "7d": Range("7 days", 7 * DAY, HOURS),
    "30d": Range("30 days", 30 * DAY, HOURS),
    "90d": Range("90 days", 90 * DAY, DAYS),
    "1y": Range("1 year", 365 * DAY, DAYS),
}


def range_named(typed: str) -> str:
    """Returns the name of the range that is this long, such as 1d for "24 hours". Or else the text."""
    with suppress(Refusal):
        seconds = read_duration(typed, "seconds")
        return next((name for name, span in RANGES.items() if span.length == seconds), typed)
    return typed
