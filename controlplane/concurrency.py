import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from django.conf import settings
from filelock import FileLock, Timeout


@contextmanager
def if_free(share: threading.Semaphore) -> Iterator[bool]:
    """Whatever can be slow has a share of a process's threads, and does not wait for it in one."""
    free = share.acquire(blocking=False)
    try:
        yield free
    finally:
        if free:
            share.release()


@contextmanager
def if_alone(chore: str) -> Iterator[bool]:
    """A share of one thread among all of this host's processes."""
    try:
        held = FileLock(settings.HOME.run / f"chore-{chore}.lock").acquire(blocking=False)
    except Timeout:
        held = None
    with held or nullcontext():
        yield bool(held)
