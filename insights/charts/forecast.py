"""How fast something grows, and when it will be full."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean, median

from insights.history.tiers import DAY

LOOK_BACK = 14 * DAY
HORIZON_DAYS = 365
# After a clean-up of this share, what went before says nothing of what is to come.
CLEAN_UP_SHARE = 0.2

# (Unix time, bytes).
Size = tuple[float, float]


@dataclass(frozen=True)
class Growth:
    # "plan" for the plan's storage, "databases" where there is no plan, or "disk".
    of: str
    member: str | None
    used: int
    limit: int | None
    # None until there is a day of history.
    bytes_per_day: int | None

    @property
    def days_until_full(self) -> float | None:
        """Return the days until the limit is reached, or None if unknown or more than a year off."""
        if not self.limit:
            return None
        if self.used >= self.limit:
            return 0
        if not self.bytes_per_day or self.bytes_per_day < 0:
            return None
        days = (self.limit - self.used) / self.bytes_per_day
        return days if days <= HORIZON_DAYS else None

    @property
    def outlook(self) -> str:
        days = self.days_until_full
        if days == 0:
            return "Full"
        if days is not None:
            return "Full in about a day or less" if days < 1.5 else f"Full in about {_about(days)} days"
        if self.bytes_per_day is None:
            return "A forecast needs a day of history"
        if self.bytes_per_day <= 0:
            return "Not growing"
        return "Not full within a year" if self.limit else "Growing"


def bytes_per_day(sizes: Sequence[Size]) -> int | None:
    """Return the median slope between daily means, which neither a nightly job nor one odd day moves."""
    if not sizes or sizes[-1][0] - sizes[0][0] < DAY:
        return None
    days = _since_clean_up(_daily_means(sizes))
    slopes = [(b - a) / (then - at) * DAY for (at, a), (then, b) in combinations(days, 2)]
    return round(median(slopes))


def _daily_means(sizes: Sequence[Size]) -> list[Size]:
    days = defaultdict(list)
    for at, size in sizes:
        days[(sizes[-1][0] - at) // DAY].append((at, size))
    means = [(fmean(at for at, _ in day), fmean(size for _, size in day)) for day in days.values()]
    # The oldest is only part of a day, and so at some phase of the daily cycle.
    return means[1:] if len(means) > 2 else means


def _since_clean_up(days: Sequence[Size]) -> Sequence[Size]:
    falls = [n for n, ((_, a), (_, b)) in enumerate(pairwise(days), 1) if b < (1 - CLEAN_UP_SHARE) * a]
    # The day of the fall is itself part before and part after.
    return days[min(falls[-1] + 1, len(days) - 2) :] if falls else days


def _about(days: float) -> int:
    return round(days) if days < 30 else int(round(days, -1))
