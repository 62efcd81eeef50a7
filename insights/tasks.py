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
from provisioning.models import Host

_one_round_at_a_time = threading.Lock()


@shared_task
def sample_fleet() -> None:
    """A member is sampled on its own host, which alone sees its disk. This host needs no message."""
    _begin_round(watched=True)
    others = Host.objects.exclude(pk=settings.HOST_ID).exclude(pk__in=Host.objects.away())
    for host in others.values_list("pk", flat=True):
        sample_host.apply_async(queue=f"sampling.{host}", expires=max(settings.SAMPLE_SECONDS, 5))


@shared_task
def sample_host() -> None:
    _begin_round(watched=False)


@shared_task
def tidy_samples() -> None:
    tidy(time.time())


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
