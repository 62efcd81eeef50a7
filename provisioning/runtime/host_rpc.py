"""Calls a task on one host while a request waits for the result."""

import logging
from typing import Any

from celery.exceptions import CeleryError
from kombu.exceptions import OperationalError
from redis import RedisError

from controlplane.celery import app
from provisioning.models import Host

# Its one message asks for a restart after an outage of Redis, and none is needed.
logging.getLogger("celery.backends.asynchronous").disabled = True


def call_host(host: Host, task: str, *arguments: Any, seconds: float) -> Any:
    """Runs a task on a host and returns its result, or None if no answer comes in time."""
    if host.is_away:
        return None
    try:
        asked = app.send_task(task, arguments, queue=host.queue, expires=seconds)
        answer = asked.get(timeout=seconds)
        # Otherwise Redis keeps the result for a minute, and a log download makes many.
        asked.forget()
    # The last is how Celery says that it cannot reach Redis for the answer.
    except (CeleryError, OperationalError, RedisError, OSError, RuntimeError):
        return None
    return answer
