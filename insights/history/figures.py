"""What a point holds, and its bytes.

A sample is one little-endian 32-bit float per figure, NaN where it is unknown. A rolled-up point is
three such rows: the means, the peaks, and how many samples stand behind each mean.
"""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import inf, nan

from insights.readings import DatabaseSize, MemberReading

# A figure's place is its name in stored points: add new ones at the end, and remove none.
MEMBER_FIGURES = (
    "up",
    "leads",
    "inserts",
    "queries",
    "updates",
    "deletes",
    "getmores",
    "commands",
    "connections",
    "connections_created",
    "resident_memory",
    "cache_size",
    "cache_used",
    "cache_dirty",
    "page_faults",
    "queued_operations",
    "lock_waits",
    "scanned",
    "returned",
    "lag",
    "oplog_window",
    "cpu_share",
    "disk_used",
    "disk_total",
    "cache_reads",
)
LEADS = MEMBER_FIGURES.index("leads")
SIZE_FIGURES = ("data", "storage", "index")
# A mean, a peak and a count.
UNKNOWN = (nan, nan, 0.0)

Packed = bytes | memoryview


@dataclass(frozen=True, slots=True)
class Summary:
    means: Sequence[float]
    peaks: Sequence[float]
    counts: Sequence[float]
    # Only if the member was primary for a part of the time: the samples of that part.
    primary_part: "Summary | None" = None

    @classmethod
    def unpack(cls, step: int, packed: Packed, primary_part: Packed | None = None) -> "Summary":
        numbers = struct.unpack(f"<{len(packed) // 4}f", packed)
        if not step:
            # Only NaN differs from itself.
            return cls(numbers, numbers, [number == number for number in numbers])
        width = len(numbers) // 3
        part = cls.unpack(step, primary_part) if primary_part else None
        return cls(numbers[:width], numbers[width : 2 * width], numbers[2 * width :], part)

    @classmethod
    def of(cls, parts: Sequence["Summary"]) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        columns = zip_longest(
            *(zip(p.means, p.peaks, p.counts, strict=True) for p in parts), fillvalue=UNKNOWN
        )
        means, peaks, counts = zip(*map(_combine, columns), strict=True)
        led = [own for part in parts if (own := part.as_primary)]
        changed_role = led and any(part.knows(LEADS) and part.as_primary is not part for part in parts)
        return cls(means, peaks, counts, cls.of(led) if changed_role else None)

    @property
    def as_primary(self) -> "Summary | None":
        """Return the part of the summary during which the member was primary."""
        return self.primary_part or (self if self.knows(LEADS) and self.means[LEADS] > 0 else None)

    def knows(self, place: int) -> bool:
        """Return whether the summary has that figure. A point from before a figure was added is shorter."""
        return place < len(self.counts) and self.counts[place] > 0

    def pack(self) -> bytes:
        return _pack([*self.means, *self.peaks, *self.counts])


def _combine(column: Iterable[tuple[float, float, float]]) -> tuple[float, float, float]:
    total, highest, samples = 0.0, -inf, 0.0
    for mean, peak, count in column:
        if count:
            total += mean * count
            samples += count
            highest = peak if peak > highest else highest
    return (total / samples, highest, samples) if samples else UNKNOWN


def pack_reading(reading: MemberReading) -> bytes:
    return _pack([getattr(reading, name) for name in MEMBER_FIGURES])


def pack_sizes(sizes: Sequence[DatabaseSize]) -> bytes:
    return _pack([sum(getattr(size, name) for size in sizes) for name in SIZE_FIGURES])


def _pack(numbers: Sequence[float | None]) -> bytes:
    return struct.pack(f"<{len(numbers)}f", *(nan if number is None else number for number in numbers))
