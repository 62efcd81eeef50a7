"""When a database moves to the next larger or smaller plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum

from provisioning.domain.options import CACHE, defaults
from provisioning.domain.sizes import GIGABYTE

MEGABYTE = 2**20
# After a longer time without a look, nothing is known to have lasted.
LONGEST_GAP = timedelta(minutes=5)
IDLE_DOCUMENTS_PER_SECOND = 10


class Strain(StrEnum):
    PRESSED = "pressed"
    EASY = "easy"
    NEITHER = "neither"


@dataclass(frozen=True)
class Load:
    """One member's means over the last minute or so. Sizes are bytes, and rates per second."""

    cache_size: float
    cache_used: float
    cache_dirty: float
    cache_reads: float
    resident_memory: float
    queued_operations: float
    cpu_share: float
    inserts: float
    scanned: float

    def why_pressed(self, memory_mb: int) -> str | None:
        """Names a sign of overload. A full cache is none: WiredTiger keeps it at 80% for any larger data."""
        signs = {
            "has read more than its whole cache from disk every minute": self.cache_reads * 60
            > self.cache_size,
            "has had over 15% of its cache dirty": self.cache_dirty > 0.15 * self.cache_size,
            "has used over 90% of its memory": self.resident_memory > 0.9 * memory_mb * MEGABYTE,
            "has had ten or more operations queued": self.queued_operations >= 10,
        }
        return next((sign for sign, holds in signs.items() if holds), None)

    def would_fit(self, memory_mb: int) -> bool:
        """Whether the load fits easily. An idle member's cache is ignored, since it never empties."""
        fits = (
            self.cache_used < 0.7 * defaults(memory_mb, False)[CACHE] * GIGABYTE
            and self.resident_memory < 0.7 * memory_mb * MEGABYTE
        )
        return self.cpu_share < 0.25 and (fits or self.inserts + self.scanned < IDLE_DOCUMENTS_PER_SECOND)


@dataclass(frozen=True)
class PlanSize:
    """A plan that the members can be given as they run."""

    slug: str
    name: str
    memory_mb: int
    price: Decimal
    # With the storage that this database holds.
    monthly: Decimal


@dataclass(frozen=True)
class PlanRange:
    sizes: Sequence[PlanSize]
    present: PlanSize
    smallest: PlanSize
    largest: PlanSize

    @property
    def allowed(self) -> list[PlanSize]:
        """The plans within the bounds of memory and price. Operators can add a plan between two others."""
        lowest, highest = self.smallest.memory_mb, self.largest.memory_mb
        return [r for r in self.sizes if lowest <= r.memory_mb <= highest and r.price <= self.largest.price]

    @property
    def up(self) -> PlanSize | None:
        larger = (size for size in self.allowed if size.memory_mb > self.present.memory_mb)
        return min(larger, key=lambda size: (size.memory_mb, size.monthly), default=None)

    @property
    def down(self) -> PlanSize | None:
        """The next smaller plan that is also cheaper, which extra storage can prevent."""
        now = self.present
        smaller = (
            size for size in self.allowed if size.memory_mb < now.memory_mb and size.monthly < now.monthly
        )
        return min(smaller, key=lambda size: (-size.memory_mb, size.monthly), default=None)


@dataclass(frozen=True)
class Streak:
    strain: Strain
    since: datetime
    looked_at: datetime

    def continued(self, strain: Strain, now: datetime) -> "Streak":
        goes_on = strain == self.strain and now - self.looked_at <= LONGEST_GAP
        return Streak(strain, self.since if goes_on else now, now)


@dataclass(frozen=True)
class Delays:
    grow_after: timedelta
    shrink_after: timedelta
    cool_down: timedelta


def strain_of(loads: Sequence[Load | None], plan_range: PlanRange) -> Strain:
    """Classifies the load. One overloaded member is enough to grow; to shrink, all must be known to fit."""
    if any(load and load.why_pressed(plan_range.present.memory_mb) for load in loads):
        return Strain.PRESSED
    down = plan_range.down
    is_easy = down and loads and all(load and load.would_fit(down.memory_mb) for load in loads)
    return Strain.EASY if is_easy else Strain.NEITHER


def is_due(streak: Streak, delays: Delays, changed_at: datetime | None) -> bool:
    """Whether a resize is due. `changed_at` is the end of the last plan change, whatever its outcome."""
    now = streak.looked_at
    if streak.strain == Strain.NEITHER or (changed_at and now < changed_at + delays.cool_down):
        return False
    needed = delays.grow_after if streak.strain == Strain.PRESSED else delays.shrink_after
    # What came before it was the strain on another size.
    return now - max(streak.since, changed_at or streak.since) >= needed


def target(streak: Streak, plan_range: PlanRange) -> PlanSize | None:
    return {Strain.PRESSED: plan_range.up, Strain.EASY: plan_range.down}.get(streak.strain)
