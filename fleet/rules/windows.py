"""A weekly maintenance window, on the clock of its time zone."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import count
from zoneinfo import ZoneInfo

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SHORTEST = timedelta(minutes=30)
# Nothing begins this close to the end, which is time enough for an ordinary change to finish.
LAST_CALL = timedelta(minutes=10)
DAY = timedelta(days=1)


def zone_named(name: str) -> tzinfo:
    """Returns the zone for a name in the time zone database, or for an offset such as UTC+05:30."""
    if name.startswith(("UTC+", "UTC-")):
        return datetime.strptime(name, "UTC%z").tzinfo or UTC
    return ZoneInfo(name)


@dataclass(frozen=True)
class Window:
    # The day on which it opens. An end that is not after the start lies on the next day.
    day: str
    start: time
    end: time
    time_zone: str

    def __str__(self) -> str:
        overnight = " the next day" if self.end <= self.start else ""
        return f"{self.day.capitalize()} {self.start:%H:%M} to {self.end:%H:%M}{overnight} ({self.time_zone})"

    def as_text(self) -> dict[str, str]:
        return vars(self) | {"start": f"{self.start:%H:%M}", "end": f"{self.end:%H:%M}"}

    @property
    def length(self) -> timedelta:
        """The window's duration, in a week in which the clocks do not change."""
        return (datetime.combine(date.min, self.end) - datetime.combine(date.min, self.start)) % DAY or DAY

    def next_opening(self, now: datetime) -> tuple[datetime, datetime]:
        """Returns, in UTC, the first opening in which a change can still begin. It may be open now."""
        today = now.astimezone(zone_named(self.time_zone)).date()
        latest = today - timedelta(days=(today.weekday() - DAYS.index(self.day)) % 7)
        openings = (self._opening(latest + timedelta(weeks=weeks)) for weeks in count())
        return next((opens, closes) for opens, closes in openings if now <= closes - LAST_CALL)

    def earliest_start(self, now: datetime) -> datetime:
        return max(now, self.next_opening(now)[0])

    def _opening(self, day: date) -> tuple[datetime, datetime]:
        on_the_clock = datetime.combine(day, self.start, zone_named(self.time_zone))
        opens, closes = on_the_clock.astimezone(UTC), (on_the_clock + self.length).astimezone(UTC)
        # Clocks that go forward can skip all of it, and that must not cost a week.
        return opens, max(closes, opens + SHORTEST)
