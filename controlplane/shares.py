import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def if_free(share: threading.Semaphore) -> Iterator[bool]:
    """Whatever can be slow has a share of a process's threads, and does not wait for it in one."""
    free = share.acquire(blocking=False)
    try:
        yield free
    finally:
        if free:
            share.release()
