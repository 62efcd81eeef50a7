from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

ADVISORY_LOCK = int.from_bytes(b"alerts", "big")


@contextmanager
def exclusively() -> Iterator[None]:
    """A transaction during which nobody else changes alerts, channels, meters or deliveries.

    Such changes are rare and short, and with one lock there is no order of locks to get wrong.
    """
    with transaction.atomic():
        # SQLite's immediate transactions already run one at a time.
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [ADVISORY_LOCK])
        yield
