"""Sends Celery messages. They are only hints to look at a row: the sweeper makes up for a lost one."""

from typing import Any

from django.db.models import Q
from django.utils import timezone

from controlplane import workers
from provisioning.models import Operation


def send(task: str, queue: str, *args: Any, after: float = 0, of_app: str = "provisioning") -> None:
    workers.send(f"{of_app}.tasks.{task}", queue, *args, after=after)


def wake(operation: Operation, after: float = 0) -> None:
    send("advance", operation.queue, str(operation.pk), after=after)


def wake_due(*conditions: Q, **filters: Any) -> None:
    due = Operation.objects.filter(*conditions, due_at__lte=timezone.now(), **filters)
    for operation in due.only("queue"):
        wake(operation)
