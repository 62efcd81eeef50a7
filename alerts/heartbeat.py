"""Calls a dead man's switch for as long as alerts can be evaluated and delivered."""

import logging
from datetime import datetime, timedelta

import httpx
from django.conf import settings
from django.db.models import Max, Q
from django.utils import timezone

from alerts import leases
from alerts.models import AlertChannel, Delivery
from controlplane import heartbeats
from insights.models import Series
from provisioning.models import DeploymentState, Member

logger = logging.getLogger(__name__)
# It logs each request's URL.
logging.getLogger("httpx").setLevel(logging.WARNING)

TIMEOUT_SECONDS = 10
EVALUATION_SECONDS = 60
MAX_DELIVERY_DELAY = timedelta(minutes=2)


def note_evaluation() -> None:
    """Records that an evaluation finished with no error in any part."""
    heartbeats.mark("evaluation", EVALUATION_SECONDS)


def why_unhealthy() -> str | None:
    if silent := heartbeats.silent_workers():
        return f"the {silent[0]} worker is not running tasks"
    if not heartbeats.is_marked("evaluation"):
        return f"alerts have not been evaluated without an error for {EVALUATION_SECONDS} s"
    now = timezone.now()
    return _why_no_samples(now) or _why_no_deliveries(now)


def _why_no_samples(now: datetime) -> str | None:
    """Says why monitoring data is missing. A down member has samples too; a silent host alerts itself."""
    here = Member.objects.filter(Q(host=settings.HOST_ID) | Q(host=None))
    sampled = here.filter(deployment__state=DeploymentState.READY).exclude(address="")
    newest = Series.objects.filter(pk__in=sampled.values("pk")).aggregate(at=Max("sampled_at"))["at"]
    if sampled.exists() and not (newest and (now - newest).total_seconds() <= settings.SAMPLE_STALE_SECONDS):
        return f"no sample has been stored for {settings.SAMPLE_STALE_SECONDS:.0f} s"
    return None


def _why_no_deliveries(now: datetime) -> str | None:
    """Says why alerts cannot be delivered. One team's broken channel does not count."""
    since = now - MAX_DELIVERY_DELAY
    moving = Delivery.objects.filter(Q(sent_at__gt=since) | Q(lease__isnull=False, due_at__gt=now))
    waiting = leases.ready(now).filter(due_at__lt=since)
    if waiting.exclude(channel__kind__in=moving.values("channel__kind")).exists():
        return "deliveries are due, and none is being sent"
    operators = AlertChannel.objects.of_operators()
    if operators.exists() and not operators.filter(keeps_failing=False).exists():
        return "all of the operators' notification channels keep failing"
    return None


def beat() -> None:
    if cause := why_unhealthy():
        logger.warning("No heartbeat: %s.", cause)
    elif fault := _call():
        logger.warning("The heartbeat did not arrive: %s.", fault)


def _call() -> str | None:
    """Calls the URL and names any failure, without error text or body, which could quote the URL."""
    try:
        with httpx.stream("GET", settings.HEARTBEAT_URL, timeout=TIMEOUT_SECONDS) as response:
            return None if response.is_success else f"HTTP {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return type(error).__name__
