import threading
import time
from functools import cache

from celery import shared_task
from django.conf import settings

from insights.history.tidying import tidy
from insights.sampling.idling import wake_less_often
from insights.sampling.recorder import record_for_ever
from insights.sampling.sampler import Sampler
from insights.sampling.targets import Fleet

_one_round_at_a_time = threading.Lock()


@shared_task
def sample_fleet() -> None:
    """A member is sampled on its own host, which alone sees its disk. This host needs no message."""
    fleet = Fleet()
    _begin_round(fleet, watched=True)
    for host in fleet.hosts - {settings.HOST_ID}:
        sample_host.apply_async(queue=f"sampling.{host}", expires=max(settings.SAMPLE_SECONDS, 5))


@shared_task
def sample_host() -> None:
    _begin_round(Fleet(), watched=False)


@shared_task
def tidy_samples() -> None:
    tidy(time.time())


def _begin_round(fleet: Fleet, *, watched: bool) -> None:
    targets = fleet.targets(watched=watched)
    with _one_round_at_a_time:
        _sampler().begin_round(targets)


@cache
def _sampler() -> Sampler:
    wake_less_often()
    sampler = Sampler()
    threading.Thread(target=record_for_ever, args=[sampler], name="recorder", daemon=True).start()
    return sampler
