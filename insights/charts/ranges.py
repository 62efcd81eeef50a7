"""The spans of time that charts cover, and how finely."""

from dataclasses import dataclass

from insights.history.tiers import DAY, DAYS, HOUR, HOURS, MINUTE, MINUTES, RAW, Tier


@dataclass(frozen=True)
class Range:
    label: str
    length: int
    # The seconds between two values. A multiple of the tier's own step.
    step: int
    tier: Tier


RANGES = {
    "1h": Range("1 hour", HOUR, 10, RAW),
    "6h": Range("6 hours", 6 * HOUR, 2 * MINUTE, MINUTES),
    "1d": Range("1 day", DAY, 4 * MINUTE, MINUTES),
    "7d": Range("7 days", 7 * DAY, HOUR, HOURS),
    "30d": Range("30 days", 30 * DAY, 2 * HOUR, HOURS),
    "90d": Range("90 days", 90 * DAY, DAY, DAYS),
    "1y": Range("1 year", 365 * DAY, DAY, DAYS),
}
