"""What makes, starts and interrupts a watch: a roll's first move, its end, and a member's crash."""

from datetime import timedelta
from functools import partial
from typing import Any

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from controlplane.accounts.models import Event
from fleet.models import ChangeWatch, Target, WatchVerdict
from fleet.watches import counters
from provisioning.engine import dispatch
from provisioning.models import Member, Operation, OperationKind
from provisioning.runtime.params import VersionChange

OTHER_ENDINGS = ("operation.failed", "operation.rolled_back", "operation.cancelled")
LONGEST_ERROR = 500


def wake(after: float = 0) -> None:
    send = partial(dispatch.send, "watch_changes", "sampling", after=after, of_app="fleet")
    transaction.on_commit(send)


def canary_seconds(operation: Operation) -> int:
    """Returns how long a campaign wants this change watched before its waves begin, or 0."""
    as_canary = Target.objects.filter(deployment=operation.deployment_id, operation=operation, is_canary=True)
    return as_canary.values_list("campaign__canary_seconds", flat=True).first() or 0


def _length(operation: Operation) -> float:
    """Returns the seconds for which the operation is to be watched. A rehearsal's copy is not."""
    if operation.kind != OperationKind.CHANGE_VERSION or operation.database.is_scratch:
        return 0
    return max(settings.AFTER_CHANGE_SECONDS, canary_seconds(operation))


def _watch_of(operation: Operation) -> ChangeWatch:
    about = {"deployment_id": operation.deployment_id, "version": VersionChange.of(operation).version}
    return ChangeWatch.objects.get_or_create(about, operation=operation)[0]


def before_first_move(operation: Operation, **_: Any) -> None:
    """Stores the traffic that the members have counted, which their restarts will erase."""
    if not _length(operation) or (watch := _watch_of(operation)).measurements:
        return
    readings, _is_complete = counters.read(operation.deployment)
    if readings:
        watch.measurements = msgspec.to_builtins(counters.Measurements(counters.baseline(readings.values())))
        watch.save(update_fields=["measurements"])


def after_event(instance: Event, **_: Any) -> None:
    """Starts the watch in the transaction in which its change succeeds."""
    if instance.data.get("operation_kind") != OperationKind.CHANGE_VERSION:
        return
    if instance.kind in OTHER_ENDINGS:
        ChangeWatch.objects.filter(pk=instance.operation_id).delete()
    elif instance.kind == "operation.succeeded":
        _start(Operation.objects.select_related("database").get(pk=str(instance.operation_id)))


def _start(operation: Operation) -> None:
    now = timezone.now()
    earlier = ChangeWatch.objects.filter(deployment=operation.deployment_id, is_superseded=False)
    earlier = earlier.exclude(pk=operation.pk).exclude(revert=operation)
    if earlier.filter(verdict=WatchVerdict.WATCHING).update(due_at=now):
        wake()
    earlier.update(is_superseded=True)
    if seconds := _length(operation):
        watch = _watch_of(operation)
        watch.started_at, watch.ends_at, watch.due_at = now, now + timedelta(seconds=seconds), now
        watch.spec_digest = operation.deployment.spec.stamp.digest
        watch.save(update_fields=["started_at", "ends_at", "due_at", "spec_digest"])
        wake()
    else:
        # Its campaign stopped asking for a watch during the change.
        ChangeWatch.objects.filter(pk=operation.pk).delete()


def after_crash(member: Member, last_error: str, **_: Any) -> None:
    """Notes the first crash on a watched version. It runs on the member's host, and a worker acts on it."""
    now, deployment = timezone.now(), member.deployment
    # With another version or other options, the crash is for the operation that assigned those.
    if member.spec.stamp.digest != deployment.spec.stamp.digest:
        return
    watches = deployment.change_watches.filter(
        Q(ends_at=None) | Q(ends_at__gt=now, spec_digest=deployment.spec.stamp.digest),
        version=deployment.version,
        crash="",
        is_superseded=False,
    )
    # And while a later change runs, an old member can crash on what a new one wrote.
    if change := deployment.operations.active().filter(kind=OperationKind.CHANGE_VERSION).first():
        watches = watches.filter(operation=change)
    crash = f"{member} crashed on {deployment.version}: {last_error[:LONGEST_ERROR]}"
    if watches.update(crash=crash, due_at=now):
        wake()
