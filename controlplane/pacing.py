"""Starts a request only when the one before it has ended, waits for something, or has had a head start.

Python runs one thread at a time, so running many at once finishes none sooner. And one that holds SQLite's
write lock has to wait for all the others after each statement, with every other writer behind it.
"""

import threading
import time
from collections.abc import Callable

HEAD_START_SECONDS = 0.05
LOOK_SECONDS = 0.004
# A request whose thread uses less of a core than this is waiting and not working.
BUSY_SHARE = 0.1


class Pacer:
    """For a pool whose threads outlive their requests, since a thread's clock ends with it."""

    def __init__(self) -> None:
        self._line = threading.Lock()
        self._has_ended, self._began, self._clock = threading.Event(), 0.0, 0

    def run(self, serve: Callable[[], None]) -> None:
        has_ended = threading.Event()
        with self._line:
            self._await_turn()
            self._has_ended, self._began = has_ended, time.monotonic()
            self._clock = time.pthread_getcpuclockid(threading.get_ident())
        try:
            serve()
        finally:
            has_ended.set()

    def _await_turn(self) -> None:
        while (now := time.monotonic()) < self._began + HEAD_START_SECONDS:
            used = time.clock_gettime(self._clock)
            if self._has_ended.wait(LOOK_SECONDS):
                return
            if time.clock_gettime(self._clock) - used < BUSY_SHARE * (time.monotonic() - now):
                return
