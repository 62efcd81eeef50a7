from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from controlplane import sql_locks

ADVISORY_LOCK = int.from_bytes(b"alerts", "big")


@contextmanager
def exclusively() -> Iterator[None]:
    """A transaction during which nobody else changes alerts, channels, meters or deliveries.

    Such changes are rare and short, and with one lock there is no order of locks to get wrong.
    """
    with transaction.atomic():
        sql_locks.take(ADVISORY_LOCK)
        yield
