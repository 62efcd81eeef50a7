"""Reads a series back, on an even grid of times."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from uuid import UUID

from insights.history.figures import Summary
from insights.history.tiers import RAW, TIERS, Tier
from insights.models import Point, Series

Timed = tuple[int, Summary]


@dataclass(frozen=True)
class Grid:
    start: int
    step: int
    slots: int

    @classmethod
    def ending(cls, now: float, length: int, step: int) -> "Grid":
        """Return a grid whose last slot contains `now`."""
        slots = length // step + 1
        return cls(int(now // step - slots + 1) * step, step, slots)

    @property
    def times(self) -> range:
        return range(self.start, self.start + self.slots * self.step, self.step)

    def slot_of(self, moment: int) -> int:
        return (moment - self.start) // self.step


def points_since(series: Series, tier: Tier, start: int) -> list[Timed]:
    """Return the tier's points in order, then finer ones for the time that is not rolled up yet."""
    points: list[Timed] = []
    for source in reversed(TIERS[: TIERS.index(tier) + 1]):
        rows = Point.objects.filter(series=series, step=source.step, at__gte=start).order_by("at")
        if source.step:
            start = max(start, source.start_of(series.rolled_up_to))
            rows = rows.filter(at__lt=start)
        stored = rows.values_list("at", "figures", "primary_part")
        points += [(at, Summary.unpack(source.step, packed, part)) for at, packed, part in stored]
    return points


def summaries_since(member_ids: Iterable[UUID], start: float) -> dict[UUID, Summary]:
    """Summarize each member's samples since `start`, in one query. A member with none is left out."""
    points = Point.objects.filter(series__in=list(member_ids), step=RAW.step, at__gte=int(start))
    samples = defaultdict(list)
    for pk, packed in points.values_list("series", "figures"):
        samples[pk].append(Summary.unpack(RAW.step, packed))
    return {pk: Summary.of(parts) for pk, parts in samples.items()}


def on_grid(points: Sequence[Timed], grid: Grid, bridge: float) -> list[Summary | None]:
    """Return one summary for each slot of the grid, or None where nothing was sampled.

    Sampling drifts against the grid, and now and then steps over a slot. That is no gap: between
    points at most `bridge` seconds apart, the earlier one stands.
    """
    parts = defaultdict(list)
    for at, summary in points:
        parts[grid.slot_of(at)].append(summary)
    for (at, summary), (next_at, _) in pairwise(points):
        if next_at - at <= bridge:
            parts.update({slot: [summary] for slot in range(grid.slot_of(at) + 1, grid.slot_of(next_at))})
    return [Summary.of(parts[slot]) if slot in parts else None for slot in range(grid.slots)]
