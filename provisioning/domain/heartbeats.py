"""Decides whether a rolling restart may shorten the heartbeat interval."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

# With the default 2 s, members take 0.5 s to find a sync source after about a third of stepdowns.
FAST_MILLISECONDS = 200
# Each member calls every other. Seven on one host send 210 a second, and on two cores they time out.
MOST_A_SECOND_FROM_A_HOST = 100


def may_be_fast(sets: Iterable[Sequence[Hashable]]) -> bool:
    """Whether no host would send too many heartbeats. Each replica set is given as its members' hosts."""
    calls: Counter[Hashable] = Counter()
    for hosts in sets:
        for host in hosts:
            calls[host] += len(hosts) - 1
    return max(calls.values(), default=0) * 1000 / FAST_MILLISECONDS <= MOST_A_SECOND_FROM_A_HOST
