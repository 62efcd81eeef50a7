"""Write latency over time, in a bounded number of buckets."""

from collections.abc import Sequence
from math import ceil

MOST_BUCKETS = 200
FINEST_SECONDS = 0.05

Buckets = list[float | None]


class WorstLatencies:
    """The slowest write of each bucket, in milliseconds. Buckets double in length as time goes on."""

    def __init__(self) -> None:
        self.bucket_seconds = FINEST_SECONDS
        self.worst_ms: Buckets = []

    def add(self, began: float, ended: float, milliseconds: float | None = None) -> None:
        """Notes a write in each bucket that it spanned. Times are seconds since the series began."""
        while ended >= MOST_BUCKETS * self.bucket_seconds:
            self.worst_ms = [worst(self.worst_ms[n : n + 2]) for n in range(0, len(self.worst_ms), 2)]
            self.bucket_seconds *= 2
        first = int(max(began, 0) / self.bucket_seconds)
        last = min(max(first, ceil(ended / self.bucket_seconds) - 1), MOST_BUCKETS - 1)
        self.worst_ms += [None] * (last + 1 - len(self.worst_ms))
        value = round(1000 * (ended - began), 1) if milliseconds is None else milliseconds
        for number in range(first, last + 1):
            self.worst_ms[number] = worst([self.worst_ms[number], value])


def worst(values: Sequence[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)
