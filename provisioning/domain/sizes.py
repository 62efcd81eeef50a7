"""What a plan gives each member."""

import math
from dataclasses import dataclass

MEGABYTE, GIGABYTE = 2**20, 2**30
# The kernel's own weight for a process. A plan sets no CPU quota, whose pauses would lengthen the write gap.
ORDINARY_CPU_WEIGHT, MAX_CPU_WEIGHT = 100, 10_000
# A start takes 1.5 s of one core. On a busy host, a member's usual share would stretch that to 10 s or more.
STARTING_CPU_FACTOR, STARTING_SECONDS = 10, 10


@dataclass(frozen=True)
class Size:
    """One member's memory, CPU and disk speed. Plans and deployments have fields of these names."""

    memory_mb: int
    cpu_weight: int = ORDINARY_CPU_WEIGHT
    # For reads, and as much again for writes. 0 is no limit.
    io_mb_per_second: int = 0

    def __str__(self) -> str:
        disk = (
            f"{self.io_mb_per_second:,} MB/s of disk" if self.io_mb_per_second else "no limit on disk speed"
        )
        return f"{self.memory_mb:,} MB of memory, CPU weight {self.cpu_weight:,} and {disk}"


def starting_cpu_weight(weight: int) -> int:
    return min(STARTING_CPU_FACTOR * weight, MAX_CPU_WEIGHT)


def next_cache_mb(present_mb: int, used_mb: float, wanted_mb: int) -> int:
    """Returns the next cache size on the way to `wanted_mb`.

    A cache shrinks no faster than it empties: above 95% full, WiredTiger makes clients do the evicting.
    """
    return max(wanted_mb, min(present_mb, math.ceil(used_mb / 0.9)))
