import threading
from typing import Any
from uuid import UUID

from celery import shared_task
from celery.signals import worker_ready

from controlplane.concurrency import if_free
from insights.indexes import usage, workflows  # noqa: F401  It registers its steps.
from insights.profiler.reconcile import keep_tending
from provisioning.engine import dispatch

_counts = threading.Semaphore(1)


@shared_task
def tend() -> None:
    """Two queries, unless a profiler is on or a count is due."""
    keep_tending()
    count_index_use()


@shared_task
def count_index_use(deployment_id: str = "") -> None:
    if deployment_id:
        usage.put_first(UUID(deployment_id))
    with if_free(_counts) as free:
        if free:
            usage.count_due()


@worker_ready.connect
def tend_at_once(sender: Any, **_: Any) -> None:
    """After `changeover down` or a reboot, the members start with their profilers off."""
    if sender.hostname.startswith("sampling@"):
        dispatch.send("tend", "sampling", of_app="insights.advice")
