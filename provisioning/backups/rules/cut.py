"""Chooses the one cluster time to which every part of a cluster is restored.

An entry's timestamp is later than those of all that led to it, on any part. So the entries up to one
timestamp are what a crash of the whole cluster could have left, and MongoDB recovers from that by itself.
Within a second, though, timestamps on different parts do not follow the clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

# Entries that are this much later by the clock are later by their timestamps too.
MARGIN = timedelta(seconds=1)


@dataclass(frozen=True)
class Edge:
    """One part's oplog positions around the time that was asked for."""

    last_before: int
    # The first write to customers' data after that time, if one was read.
    first_write_after: int | None
    last_read: int


def cut_between(edges: Sequence[Edge], earliest: int) -> int:
    """Returns the last position to replay. It keeps every earlier write, unless that takes a later one.

    It stays before each part's last entry, since only that shows that none is missing.
    """
    wanted = max((edge.last_before for edge in edges), default=earliest)
    limits = [(edge.first_write_after or edge.last_read) - 1 for edge in edges]
    return max(earliest, min([wanted, *limits]))
