"""A team's share of a web process's threads, for pages that wait on its databases."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from controlplane.refusals import Busy

# Each holds one of the web process's threads, and other teams need the rest.
MOST_AT_ONCE = 6

_running: Counter[UUID] = Counter()
_lock = threading.Lock()


@contextmanager
def turn(team_id: UUID) -> Iterator[None]:
    with _lock:
        if _running[team_id] >= MOST_AT_ONCE:
            raise Busy("console_busy", f"Your team has {MOST_AT_ONCE} queries running. Wait for one to end.")
        _running[team_id] += 1
    try:
        yield
    finally:
        with _lock:
            _running[team_id] -= 1
            if not _running[team_id]:
                del _running[team_id]
