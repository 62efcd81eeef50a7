"""Messages are only hints to look at a row. What they fail to start, the sweeper does."""

import logging
from typing import Any

from django.db.models import Q
from django.utils import timezone
from kombu.exceptions import OperationalError
from redis import RedisError

from controlplane.celery import app
from provisioning.models import Operation

logger = logging.getLogger(__name__)
EXPIRES_SECONDS = 10


def send(task: str, queue: str, *args: Any, after: float = 0, of_app: str = "provisioning") -> None:
    try:
        app.send_task(
            f"{of_app}.tasks.{task}",
            args,
            queue=queue,
            countdown=after or None,
            expires=after + EXPIRES_SECONDS,
            ignore_result=True,
        )
    except (OperationalError, RedisError):
        logger.warning("Redis did not take a message; the sweeper will send it again", exc_info=True)


def wake(operation: Operation, after: float = 0) -> None:
    send("advance", operation.queue, str(operation.pk), after=after)


def wake_due(*conditions: Q, **filters: Any) -> None:
    due = Operation.objects.filter(*conditions, due_at__lte=timezone.now(), **filters)
    for operation in due.only("queue"):
        wake(operation)
