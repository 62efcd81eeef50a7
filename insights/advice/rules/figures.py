"""What the operations of one shape cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from insights.advice.rules.shapes import Shape

# Examining up to this many times what is returned is as good as an index gets.
FAIR_RATIO = 2


@dataclass(frozen=True)
class Figures:
    """Totals. A cursor with all its getMores counts once."""

    count: int = 0
    millis: int = 0
    longest_millis: int = 0
    keys_examined: int = 0
    documents_examined: int = 0
    # Or matched by an update, or deleted.
    returned: int = 0
    sorted_in_memory: int = 0
    # Batches that examined more than is fair, or were sorted in memory.
    wasteful: int = 0
    # Aggregations that had run shortly before with the same values.
    repeats: int = 0

    @classmethod
    def of(cls, entry: Mapping[str, Any], is_new: bool = True, is_repeat: bool = False) -> "Figures":
        """Of one profiler entry, which is not new if it goes on with a cursor that has been counted."""
        keys, documents = entry.get("keysExamined", 0), entry.get("docsExamined", 0)
        returned = max(entry.get(name, 0) for name in ("nreturned", "nMatched", "ndeleted"))
        examined, sorts, millis = max(keys, documents), bool(entry.get("hasSortStage")), entry["millis"]
        wasteful = examined > FAIR_RATIO * max(returned, 1) or (sorts and examined > 1)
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
    def mean_returned(self) -> float:
        return self.returned / max(self.count, 1)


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
