"""Lets operations hold only some of a worker's threads, so that upkeep and the sweeper always find one."""

import threading
from collections.abc import Collection

from provisioning.engine import runner


class Turns:
    def __init__(self, threads: int, queues: Collection[str]) -> None:
        self._free, self._queues = threads, queues
        # An ordered set, since the sweeper repeats its messages.
        self._line: dict[str, None] = {}
        self._lock = threading.Lock()

    def advance(self, operation_id: str) -> None:
        """Returns at once if no thread is free. The first to finish its turn then takes the operation."""
        with self._lock:
            self._line[operation_id] = None
            if not self._free:
                return
            self._free -= 1
        try:
            while following := self._next_or_leave():
                runner.advance(following, self._queues, self._is_crowded)
        except BaseException:
            with self._lock:
                self._free += 1
            raise

    def _next_or_leave(self) -> str | None:
        with self._lock:
            if first := next(iter(self._line), None):
                del self._line[first]
            else:
                self._free += 1
            return first

    def _is_crowded(self) -> bool:
        return bool(self._line) and not self._free
