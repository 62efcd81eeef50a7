"""Declares tasks. The schedule, the agents' ticks and each worker's thread count follow from them.

@task("fleet.tasks.autoscale", "sampling", every=60, limit=Limit(1))
def autoscale() -> None: ...
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, wraps
from math import ceil
from typing import Any

from celery import Task, signals
from django.conf import settings
from django.utils.module_loading import autodiscover_modules
from kombu.exceptions import OperationalError
from redis import RedisError

from controlplane import heartbeats
from controlplane.celery import app
from controlplane.concurrency import Limit

logger = logging.getLogger(__name__)

# Messages expire, so that a worker that was away does not come back to a backlog of them.
MESSAGE_SECONDS, SHORTEST_TICK_SECONDS = 10, 5
# No limited task can take it. It runs the quick tasks, and skips those that are at their limit.
SPARE_THREADS = 1
MISSED_TICKS, SLACK_SECONDS = 3, 3


class Per(Enum):
    """What gets a tick of its own."""

    INSTALLATION = auto()
    # An agent sends itself these, so they go on while the control plane is stopped.
    HOST = auto()
    # Each copy of a worker, if there are several.
    WORKER = auto()


@dataclass(frozen=True)
class Declaration:
    # Messages stay in Redis across an upgrade, so it never changes.
    name: str
    # It chooses the worker: see `settings.WORKERS`.
    queue: str
    # Seconds between ticks. Without it, the task runs only when it is sent.
    every: float | None = None
    per: Per = Per.INSTALLATION
    # Whether it also gets a tick when its worker starts.
    at_start: bool = False
    # Whatever can be slow needs one, and its worker gets that many threads. Tasks can share one.
    limit: Limit | None = None
    # Seconds until a message that found the limit reached is retried, until it expires. Or it is skipped.
    retry_after: float | None = None
    # Threads for a task that limits its slow parts itself, or that must always find one.
    reserve: int = 0

    def runs_in(self, worker: str) -> bool:
        return self.queue in settings.WORKERS[worker]

    def tick_queues(self) -> list[str]:
        if self.per is Per.INSTALLATION:
            return [self.queue]
        queues = {queue for name, own in settings.WORKERS.items() if self.runs_in(name) for queue in own}
        if self.per is Per.HOST:
            return [queue for queue in queues if queue.endswith(f".{settings.HOST_ID}")]
        return sorted(queue for queue in queues if queue.startswith("worker."))


_declarations: list[Declaration] = []


def task(name: str, queue: str, *, answers: bool = False, **options: Any) -> Callable[[Callable], Task]:
    """Makes a Celery task, with `Declaration`'s options. With `answers`, the sender can read its result."""
    declared = Declaration(name, queue, **options)

    def decorate(function: Callable) -> Task:
        @app.task(name=name, ignore_result=not answers, max_retries=None)
        @wraps(function)
        def limited(*args: Any, **kwargs: Any) -> Any:
            if not declared.limit:
                return function(*args, **kwargs)
            with declared.limit.slot() as free:
                if free:
                    return function(*args, **kwargs)
            if declared.retry_after:
                raise limited.retry(countdown=declared.retry_after)
            return None

        _declarations.append(declared)
        _schedule(declared)
        return limited

    return decorate


def _schedule(declared: Declaration) -> None:
    if declared.every:
        expires = max(declared.every, SHORTEST_TICK_SECONDS)
        for queue in declared.tick_queues():
            tick = app.signature(declared.name, queue=queue, expires=expires, ignore_result=True)
            app.add_periodic_task(declared.every, tick, name=f"{declared.name} on {queue}")


def declarations(worker: str | None = None) -> list[Declaration]:
    """Returns the tasks of every app, or those that one worker runs."""
    autodiscover_modules("tasks")
    return [declared for declared in _declarations if not worker or declared.runs_in(worker)]


def thread_count(worker: str) -> int:
    """Returns enough threads for all of the worker's tasks at their limits. Each starts when first needed."""
    tasks = declarations(worker)
    limits = {declared.limit for declared in tasks if declared.limit}
    return sum(limit.size for limit in limits) + sum(declared.reserve for declared in tasks) + SPARE_THREADS


def send(name: str, queue: str, *args: Any, after: float = 0) -> None:
    """Sends a task's message if Redis takes it. A later tick makes up for one that is lost."""
    try:
        expires = after + MESSAGE_SECONDS
        app.send_task(name, args, queue=queue, countdown=after or None, expires=expires, ignore_result=True)
    except (OperationalError, RedisError):
        logger.warning("Redis did not accept a message; the sweeper will send it again", exc_info=True)


def send_host_ticks(until: Callable[[], bool]) -> None:
    """Sends this host's ticks, at once and then periodically. For an agent, which runs no beat."""
    periods = {each: each.every for each in declarations() if each.per is Per.HOST and each.every}
    due = dict.fromkeys(periods, 0.0)
    while not until():
        for declared, period in periods.items():
            if time.monotonic() >= due[declared]:
                _send_tick(declared)
                due[declared] = time.monotonic() + period
        time.sleep(max(0, min(due.values()) - time.monotonic()))


def _send_tick(declared: Declaration) -> None:
    for queue in declared.tick_queues():
        send(declared.name, queue)


@cache
def heartbeat_seconds(worker: str) -> int:
    """Returns how long a worker counts as alive after it has finished a task."""
    period = min(declared.every for declared in declarations(worker) if declared.every)
    return ceil(MISSED_TICKS * period + SLACK_SECONDS)


@signals.worker_ready.connect
def _on_start(sender: Any, **_: Any) -> None:
    worker = sender.hostname.partition("@")[0]
    heartbeats.mark(worker, heartbeat_seconds(worker))
    for declared in declarations(worker):
        if declared.at_start:
            _send_tick(declared)


@signals.task_success.connect
def _on_success(sender: Any, **_: Any) -> None:
    if not sender.request.is_eager:
        worker = sender.request.hostname.partition("@")[0]
        heartbeats.mark(worker, heartbeat_seconds(worker))
