"""Limits operations to some of a worker's threads, so that the sweeper and restarts always find one."""

import threading
from collections.abc import Collection

from provisioning.engine import runner


class OperationPool:
    def __init__(self, threads: int, queues: Collection[str]) -> None:
        self._free, self._queues = threads, queues
        # An ordered set, since the sweeper repeats its messages.
        self._waiting: dict[str, None] = {}
        self._lock = threading.Lock()

    def advance(self, operation_id: str) -> None:
        """Advances an operation, or queues it for the first thread that finishes if none is free."""
        with self._lock:
            self._waiting[operation_id] = None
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
            if first := next(iter(self._waiting), None):
                del self._waiting[first]
            else:
                self._free += 1
            return first

    def _is_crowded(self) -> bool:
        return bool(self._waiting) and not self._free
