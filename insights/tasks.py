import threading
import time
from functools import cache
from typing import Any

from celery import Task, shared_task
from django.conf import settings

from controlplane.concurrency import if_free
from insights.advice import tasks as advice_tasks  # noqa: F401
from insights.history.rollup import tidy
from insights.logs import services as logs
from insights.logs.maintenance import Tender
from insights.sampling.idle_clients import wake_less_often
from insights.sampling.recorder import record_for_ever
from insights.sampling.sampler import Sampler
from insights.sampling.targets import Fleet
from provisioning.models import Host

_one_round_at_a_time = threading.Lock()
_log_readers = threading.Semaphore(2)
_log_chores, _log_tender = threading.Semaphore(1), Tender()


@shared_task
def sample_fleet() -> None:
    """A member is sampled on its own host, which alone sees its disk. This host needs no message."""
    _begin_round(watched=True)
    for host in _other_hosts():
        sample_host.apply_async(queue=f"sampling.{host}", expires=max(settings.SAMPLE_SECONDS, 5))


@shared_task
def sample_host() -> None:
    _begin_round(watched=False)


@shared_task
def tidy_samples() -> None:
    tidy(time.time())


@shared_task
def tend_fleet_logs() -> None:
    for host in _other_hosts():
        tend_host_logs.apply_async(queue=f"sampling.{host}", expires=60)
    tend_host_logs()


@shared_task
def tend_host_logs() -> None:
    with if_free(_log_chores) as free:
        if free:
            _log_tender.tend()


@shared_task(bind=True, ignore_result=False, max_retries=None)
def read_log(task: Task, *question: Any) -> dict[str, Any]:
    """For a web process on another host."""
    with if_free(_log_readers) as free:
        if not free:
            raise task.retry(countdown=0.2)  # Until the message expires.
        return logs.answer(*question)


def _other_hosts() -> list[str]:
    others = Host.objects.exclude(pk=settings.HOST_ID).exclude(pk__in=Host.objects.away())
    return list(others.values_list("pk", flat=True))


def _begin_round(*, watched: bool) -> None:
    targets = Fleet(watched=watched).targets()
    with _one_round_at_a_time:
        _sampler().begin_round(targets)


@cache
def _sampler() -> Sampler:
    wake_less_often()
    sampler = Sampler()
    threading.Thread(target=record_for_ever, args=[sampler], name="recorder", daemon=True).start()
    return sampler
