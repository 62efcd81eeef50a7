"""Limits on concurrent work. They never block, because a thread that waited would be lost to other work."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from django.conf import settings
from filelock import FileLock, Timeout


class Limit:
    """At most `size` threads of this process."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._slots = threading.Semaphore(size)

    @contextmanager
    def slot(self) -> Iterator[bool]:
        """Takes a slot if one is free, and yields whether it did."""
        free = self._slots.acquire(blocking=False)
        try:
            yield free
        finally:
            if free:
                self._slots.release()

    def run_if_free(self, work: Callable[[], object]) -> None:
        with self.slot() as free:
            if free:
                work()


class HostLock(Limit):
    """At most one thread among all of this host's processes."""

    def __init__(self, name: str) -> None:
        super().__init__(1)
        self._name = name

    @contextmanager
    def slot(self) -> Iterator[bool]:
        try:
            held = FileLock(settings.HOME.run / f"chore-{self._name}.lock").acquire(blocking=False)
        except Timeout:
            held = None
        with held or nullcontext():
            yield bool(held)
