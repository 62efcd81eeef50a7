"""Gives a row to one worker at a time. The model needs two nullable columns, `lease` and `due_at`.

`lease` is the holder's token. `due_at` is when the next worker may take the row: while it is leased, that is
when the lease expires, so the work of a worker that dies is retried with no clean-up.
"""

import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from django.db import DatabaseError, connection
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=Model)
RENEWALS_PER_TERM = 3


class LeaseLost(Exception):
    """Another worker has taken the row, or its lease was revoked."""


@dataclass(frozen=True)
class Lease(Generic[M]):
    # Selects the row only while it has this lease's token, so a stalled worker's writes change nothing.
    _held: QuerySet[M]
    seconds: float

    @property
    def row(self) -> QuerySet[M]:
        """The leased row or batch of rows, which is empty once the lease is lost."""
        return self._held.all()

    def renew(self, **fields: Any) -> None:
        """Extends the lease and stores the fields, or raises LeaseLost."""
        if not self.row.update(due_at=_expiry(self.seconds), **fields):
            raise LeaseLost

    def release(self, due_at: datetime | None, **fields: Any) -> bool:
        """Ends the lease and stores the fields. Returns False, and stores nothing, if it was lost."""
        return bool(self.row.update(lease=None, due_at=due_at, **fields))

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Renews the lease from a background thread until the block ends."""
        done = threading.Event()
        threading.Thread(target=self._renew_until, args=[done], daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _renew_until(self, done: threading.Event) -> None:
        while not done.wait(self.seconds / RENEWALS_PER_TERM):
            try:
                self.renew()
            except LeaseLost:
                break
            except DatabaseError:
                logger.warning("Could not renew the lease of one %s", self.row.model.__name__, exc_info=True)
                connection.close()
        connection.close()


def take(rows: QuerySet[M], is_free: Q, seconds: float, **fields: Any) -> Lease[M] | None:
    """Leases the rows that match `is_free` and stores the fields. Returns None if none matches.

    It is one conditional UPDATE, so of several workers that race for a row, one wins.
    """
    token = uuid.uuid4()
    if not rows.filter(is_free).update(lease=token, due_at=_expiry(seconds), **fields):
        return None
    return Lease(rows.filter(lease=token), seconds)


def held_on(instance: M, seconds: float) -> Lease[M]:
    """Returns the lease of an instance that was read through a lease's `row`."""
    return Lease(
        type(instance)._default_manager.filter(pk=instance.pk, lease=vars(instance)["lease"]), seconds
    )


def _expiry(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)
