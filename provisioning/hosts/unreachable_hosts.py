"""Makes work for an unreachable host wait until the host reports again, or is decommissioned or removed."""

from contextlib import suppress

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from kombu.exceptions import OperationalError
from redis import RedisError

from controlplane import process_commands
from controlplane.celery import app
from provisioning.engine.outcomes import ANY_HOST
from provisioning.engine.stranded import host_lost
from provisioning.models import Host, Operation
from provisioning.models.hosts import QUEUE_PREFIX
from provisioning.runtime import hosts


def park_operations() -> list[str]:
    """Returns the queues of unreachable hosts, and records on their operations why they wait."""
    on_hosts = Operation.objects.filter(queue__startswith=QUEUE_PREFIX).exclude(queue=hosts.own_queue())
    due = on_hosts.filter(due_at__lte=timezone.now())
    # Before the hosts, so that one which has only just joined is not taken for removed.
    awaited = set(due.values_list("queue", "reason"))
    known = {host.queue: host for host in Host.objects.all()}
    away = [queue for queue, host in known.items() if host.is_away]
    for queue, reason in awaited:
        waiting, host = due.filter(queue=queue), known.get(queue)
        if host and queue not in away:
            continue
        if not host or host.written_off_at:
            _update(waiting, step=host_lost.name, queue=ANY_HOST, lease=None, deadline_at=None, reason="")
        elif reason != (why := f"Waiting: {hosts.why_unreachable(host)}"):
            _update(waiting, reason=why)
    return away


@transaction.atomic
def _update(operations: QuerySet[Operation], **fields: object) -> None:
    """Updates the operations that are not locked.

    A worker that was cut off in a transaction still holds its row, and the sweeper must not wait.
    """
    free = list(operations.select_for_update(no_key=True, skip_locked=True).values_list("pk", flat=True))
    Operation.objects.filter(pk__in=free).update(**fields)


def drop_messages() -> None:
    """Purges the queues of unreachable hosts, since a message expires only when a worker reads it.

    Nothing is lost: each message is a tick, or is sent again.
    """
    if not (host_ids := list(Host.objects.away().values_list("pk", flat=True))):
        return
    with suppress(OperationalError, RedisError), app.connection_for_write() as broker:
        for queue in (queue for host_id in host_ids for queue in process_commands.queues_of(host_id)):
            broker.default_channel.queue_purge(queue)
