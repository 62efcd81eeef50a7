"""Who may advance an operation. `due_at` is when the next worker may take it: for a held lease, its end."""

import logging
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import DatabaseError, IntegrityError, connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from provisioning.models import Host, Operation, OperationState

logger = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Another worker, or a delete, has taken the operation."""


def _term() -> timedelta:
    return timedelta(seconds=settings.LEASE_SECONDS)


@dataclass(frozen=True)
class Lease:
    operation_id: uuid.UUID
    token: uuid.UUID

    @property
    def row(self) -> QuerySet[Operation]:
        """Empty once the lease is lost, so no write through it lands."""
        return Operation.objects.filter(pk=self.operation_id, lease=self.token)

    def renew(self) -> None:
        if not self.row.update(due_at=timezone.now() + _term()):
            raise LeaseLost

    @contextmanager
    def kept(self) -> Iterator[None]:
        over = threading.Event()
        threading.Thread(target=self._renew_until, args=[over], daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _renew_until(self, over: threading.Event) -> None:
        while not over.wait(settings.LEASE_SECONDS / 3):
            try:
                self.renew()
            except LeaseLost:
                break
            except DatabaseError:
                logger.warning("Could not renew the lease of %s", self.operation_id, exc_info=True)
                connection.close()
        connection.close()


def take(operation_id: uuid.UUID | str, queues: Collection[str]) -> Lease | None:
    """None if the operation is not due, is held, is another host's, or must wait its turn."""
    now = timezone.now()
    due = Operation.objects.filter(pk=operation_id, due_at__lte=now, queue__in=queues)
    operation = due.first()
    if not operation or _has_to_queue(operation):
        return None
    lease = Lease(operation.pk, uuid.uuid4())
    try:
        with transaction.atomic():
            taken = due.filter(due_at=operation.due_at).update(
                lease=lease.token,
                due_at=now + _term(),
                state=OperationState.RUNNING,
                started_at=operation.started_at or now,
                progressed_at=operation.progressed_at if operation.started_at else now,
                deadline_at=_extended_deadline(operation, now),
            )
    except IntegrityError:
        # one_active_operation: another operation on this deployment got there first.
        return None
    return lease if taken else None


def _has_to_queue(operation: Operation) -> bool:
    ahead = Operation.objects.unfinished().filter(
        database=operation.database_id, is_aside=operation.is_aside, created_at__lt=operation.created_at
    )
    awaited = Host.objects.awaiting_inventory().filter(members__deployment=operation.deployment_id)
    return operation.state == OperationState.QUEUED and (ahead.exists() or awaited.exists())


def _extended_deadline(operation: Operation, now: datetime) -> datetime | None:
    """Time in which no worker looked is not held against a member."""
    if not (operation.deadline_at and operation.due_at):
        return None
    return operation.deadline_at + (now - operation.due_at) + (_term() if operation.lease else timedelta())
