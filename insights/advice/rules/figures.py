"""What the operations of one shape cost."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from insights.advice.rules.shapes import Shape

# Examining up to this many times what is returned is as good as an index gets.
FAIR_RATIO = 2
# Times that differ by less than this share, or by less than the profiler's millisecond, count as the same.
NOISE = 0.2


class Outcome(StrEnum):
    BETTER = "better"
    SAME = "same"
    SLOWER = "slower"


@dataclass(frozen=True)
class Figures:
    """The total cost of a group of operations. A cursor with all its getMores counts once."""

    count: int = 0
    millis: int = 0
    longest_millis: int = 0
    keys_examined: int = 0
    documents_examined: int = 0
    # Or matched by an update, or deleted. None where MongoDB does not say.
    returned: int | None = 0
    sorted_in_memory: int = 0
    # Batches that examined more than is fair, or were sorted in memory.
    wasteful: int = 0
    # Aggregations that had run shortly before with the same values.
    repeats: int = 0
    # Operations whose filter was measured, and those of them in which it threw most of what it read away.
    measured: int = 0
    selective: int = 0

    @classmethod
    def load(cls, stored: Mapping[str, int], shape: Shape) -> "Figures":
        """Load stored figures.

        The profiler records no result for a count, which is one number, nor for a distinct.
        """
        figures = cls(**stored)
        returned = {"count": figures.count, "distinct": None}.get(shape.operation, figures.returned)
        return replace(figures, returned=returned)

    @classmethod
    def of(cls, entry: Mapping[str, Any], is_new: bool = True, is_repeat: bool = False) -> "Figures":
        """Return the figures of one profiler entry.

        It is not new if it continues a cursor that was counted.
        """
        keys, documents = entry.get("keysExamined", 0), entry.get("docsExamined", 0)
        returned = max(entry.get(name, 0) for name in ("nreturned", "nMatched", "ndeleted"))
        examined, sorts, millis = max(keys, documents), bool(entry.get("hasSortStage")), entry["millis"]
        skip = entry.get("command", {}).get("skip")
        # An index has to pass over the skipped documents too.
        needed = returned + skip if returned and isinstance(skip, int | float) else returned
        wasteful = examined > FAIR_RATIO * max(needed, 1) or (sorts and examined > 1)
        counts = map(int, (is_new and sorts, wasteful, is_new and is_repeat))
        return cls(int(is_new), millis, millis, keys, documents, returned, *counts)

    def __add__(self, other: "Figures") -> "Figures":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return Figures(**sums | {"longest_millis": max(self.longest_millis, other.longest_millis)})

    @property
    def mean_millis(self) -> float:
        return self.millis / max(self.count, 1)

    @property
    def mean_examined(self) -> float:
        return max(self.keys_examined, self.documents_examined) / max(self.count, 1)

    @property
    def mean_returned(self) -> float | None:
        return None if self.returned is None else self.returned / max(self.count, 1)

    def against(self, before: "Figures") -> Outcome:
        gain, noise = before.mean_millis - self.mean_millis, max(1, NOISE * before.mean_millis)
        if gain < -noise:
            return Outcome.SLOWER
        reads_less = before.mean_examined > FAIR_RATIO * self.mean_examined
        return Outcome.BETTER if gain > noise or reads_less else Outcome.SAME


@dataclass(frozen=True)
class PlanFigures:
    plan: str
    figures: Figures


@dataclass(frozen=True)
class Slow:
    """A shape, with what the profiler saw of it."""

    shape: Shape
    figures: Figures
    last_at: datetime
    # The summaries of the plans that it ran with, the latest last.
    plans: tuple[str, ...] = ()

    @property
    def plan(self) -> str:
        return self.plans[-1] if self.plans else ""

    @property
    def wastes_own_reads(self) -> bool:
        """Return whether an index on the shape's own collection could save work, joins aside."""
        if not self.shape.hides_matches:
            return bool(self.figures.wasteful)
        return bool(self.figures.selective or (self.shape.sort and self.figures.sorted_in_memory))
