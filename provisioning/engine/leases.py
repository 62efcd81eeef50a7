"""Decides whether a worker may advance an operation, and leases it."""

import uuid
from collections.abc import Collection
from datetime import datetime, timedelta

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils import timezone

from controlplane import leases
from controlplane.leases import LeaseLost as LeaseLost
from provisioning.models import Deployment, Host, Operation, OperationState
from provisioning.models.operations import ACTIVE

Lease = leases.Lease[Operation]


def take(operation_id: uuid.UUID | str, queues: Collection[str]) -> Lease | None:
    """Leases an operation, unless it is not due, is leased, is on another queue or waits behind another."""
    now, row = timezone.now(), Operation.objects.filter(pk=operation_id)
    is_due = Q(due_at__lte=now, queue__in=queues)
    operation = row.filter(is_due).first()
    if not operation:
        return None
    try:
        with transaction.atomic():
            if operation.state == OperationState.QUEUED and _has_to_queue(operation):
                return None
            return leases.take(
                row,
                is_due & Q(due_at=operation.due_at),
                settings.LEASE_SECONDS,
                state=OperationState.RUNNING,
                started_at=operation.started_at or now,
                progressed_at=operation.progressed_at if operation.started_at else now,
                deadline_at=_extended_deadline(operation, now),
            )
    except IntegrityError:
        # one_active_operation: another operation on this deployment got there first.
        return None


def _has_to_queue(operation: Operation) -> bool:
    held, others = operation.deployment_ids, Operation.objects.unfinished().exclude(pk=operation.pk)
    if operation.is_aside or operation.on_sandbox:
        rivals = others.filter(database=operation.database_id, is_aside=operation.is_aside)
    else:
        # No unique index spans an operation's two deployments, so their rows keep two from starting at once.
        list(
            Deployment.objects.select_for_update(no_key=True).filter(pk__in=held).order_by("pk").values("pk")
        )
        rivals = others.on_members().holding(*held)
    is_ahead = Q(created_at__lt=operation.created_at) | Q(state__in=ACTIVE)
    awaited = Host.objects.awaiting_inventory().filter(members__deployment__in=held)
    return rivals.filter(is_ahead).exists() or awaited.exists()


def _extended_deadline(operation: Operation, now: datetime) -> datetime | None:
    """Returns the deadline plus the time without a worker, which must not count against a member."""
    if not (operation.deadline_at and operation.due_at):
        return None
    expired_lease = timedelta(seconds=settings.LEASE_SECONDS if operation.lease else 0)
    return operation.deadline_at + (now - operation.due_at) + expired_lease
