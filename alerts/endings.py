"""Queues the endings of operations for the channels that take them."""

from typing import Any

from django.db.models import Q

from alerts import meters
from alerts.models import AlertChannel
from controlplane.accounts.models import Event
from provisioning.models import Operation, OperationKind, OperationState
from provisioning.models.operations import UNFINISHED

ENDINGS = {f"operation.{state}" for state in OperationState if state not in UNFINISHED}
# Every database has these every day.
ROUTINE = Q(
    kind__in=(OperationKind.BACKUP, OperationKind.DRILL), requested_by=None, state=OperationState.SUCCEEDED
)


def after_event(instance: Event, created: bool, **_: Any) -> None:
    """Runs in the transaction that ends the operation, so no ending is lost or queued twice.

    It only adds rows, and so needs no lock. A channel that changes meanwhile is noticed before sending.
    """
    if not created or instance.kind not in ENDINGS:
        return
    listening = AlertChannel.objects.live().filter(Q(team=instance.team_id) | Q(team=None))
    if not (channels := list(listening.filter(operation_endings=True))):
        return
    told = Operation.objects.filter(~ROUTINE, pk__in=[instance.operation_id], database__is_scratch=False)
    if told.exists():
        for channel in channels:
            meters.queue_single(channel, f"operation/{instance.operation_id}", instance.operation_id)
