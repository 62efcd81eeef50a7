import threading
import time
from functools import cache
from typing import Any

from celery import Task
from django.conf import settings

from controlplane.concurrency import Limit
from controlplane.workers import task
from insights.advice import tasks as advice_tasks  # noqa: F401
from insights.history.rollup import roll_up
from insights.logs import services as logs
from insights.logs.maintenance import LogMaintenance
from insights.sampling.idle_clients import wake_less_often
from insights.sampling.recorder import record_forever
from insights.sampling.sampler import Sampler
from insights.sampling.targets import Fleet
from provisioning.models import Host

_one_round_at_a_time = threading.Lock()
_log_maintenance = LogMaintenance()


# Not `Per.HOST`: all hosts sample at the control plane's period, and at the same moment.
@task("insights.tasks.sample_fleet", "sampling", every=settings.SAMPLE_SECONDS)
def sample_fleet() -> None:
    """Samples each member on its own host, which alone sees its disk."""
    _begin_round(watched=True)
    _send_to_other_hosts(sample_host, expires=max(settings.SAMPLE_SECONDS, 5))


@task("insights.tasks.sample_host", "sampling")
def sample_host() -> None:
    _begin_round(watched=False)


@task("insights.tasks.tidy_samples", "sampling", every=60)
def roll_up_samples() -> None:
    roll_up(time.time())


@task("insights.tasks.tend_fleet_logs", "sampling", every=60)
def maintain_fleet_logs() -> None:
    _send_to_other_hosts(maintain_host_logs, expires=60)
    maintain_host_logs()


@task("insights.tasks.tend_host_logs", "sampling", limit=Limit(1))
def maintain_host_logs() -> None:
    _log_maintenance.run()


@task("insights.tasks.read_log", "operations", answers=True, limit=Limit(2), retry_after=0.2)
def read_log(*question: Any) -> dict[str, Any]:
    """Reads a member's log for a web process on another host."""
    return logs.answer(*question)


def _send_to_other_hosts(work: Task, expires: float) -> None:
    others = Host.objects.exclude(pk=settings.HOST_ID).exclude(pk__in=Host.objects.away())
    for host in others.values_list("pk", flat=True):
        work.apply_async(queue=f"sampling.{host}", expires=expires)


def _begin_round(*, watched: bool) -> None:
    targets = Fleet(watched=watched).targets()
    with _one_round_at_a_time:
        _sampler().begin_round(targets)


@cache
def _sampler() -> Sampler:
    wake_less_often()
    sampler = Sampler()
    threading.Thread(target=record_forever, args=[sampler], name="recorder", daemon=True).start()
    return sampler
