"""Reconciles the resources that are due, one at a time, and schedules each one's next check."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from controlplane import leases
from controlplane.accounts.events import record_event
from controlplane.backoff import Backoff
from fleet.heroku import reconcile, triggers
from fleet.heroku.client import LEASE_SECONDS, ResourceClient, Stuck
from fleet.heroku.platform import CallFailed
from fleet.models import HerokuNudge, HerokuResource, ResourceState

logger = logging.getLogger(__name__)

LONGEST_WAIT_SECONDS = 300
BACKOFF = Backoff.doubling(2, LONGEST_WAIT_SECONDS)
# A grant lasts five minutes.
GRANT_BACKOFF = Backoff.doubling(2, 15)
SWEEP_SECONDS = 60


def reconcile_due() -> None:
    """Reconciles resources until none is due."""
    while settings.HEROKU_ENABLED and (resource := take()):
        _reconcile(resource)


def take() -> HerokuResource | None:
    """Leases the most urgent resource. If this worker dies, it is due again when the lease expires."""
    while True:
        now, live = timezone.now(), HerokuResource.objects.live()
        # A nudge waits for the lease and for the back-off, both of which end.
        due, open_to_nudges = Q(due_at__lte=now), Q(lease=None, attempts=0)
        # Grants run out, and no change should wait behind a backlog of daily reviews.
        lines = (
            live.filter(due, state=ResourceState.PROVISIONING).order_by("due_at"),
            live.filter(open_to_nudges, pk__in=HerokuNudge.objects.values("resource")),
            live.filter(due).order_by("-due_at"),
        )
        if not (
            pk := next(filter(None, (line.values_list("pk", flat=True).first() for line in lines)), None)
        ):
            return None
        with transaction.atomic():
            if lease := leases.take(live.filter(pk=pk), due | open_to_nudges, LEASE_SECONDS):
                HerokuNudge.objects.filter(resource=pk).delete()
                return lease.row.get()


def _reconcile(resource: HerokuResource) -> None:
    client = ResourceClient(resource)
    try:
        _release(client, reconcile.reconcile_resource(client))
    except leases.LeaseLost:
        pass
    except Stuck as stuck:
        _release(client, reconcile.REVIEW_SECONDS, str(stuck))
    except CallFailed as failure:
        _retry(client, str(failure), failure.retry_after)
    except Exception as error:
        logger.exception("The Heroku resource %s could not be checked", resource.pk)
        _retry(client, f"Changeover failed ({type(error).__name__}). Its log has more.")


def _retry(client: ResourceClient, problem: str, asked_seconds: int = 0) -> None:
    attempts = client.resource.attempts + 1
    backoff = BACKOFF if client.resource.refresh_token else GRANT_BACKOFF
    wait = max(backoff.seconds_after(attempts), min(asked_seconds, LONGEST_WAIT_SECONDS))
    _release(client, wait, problem, attempts)


@transaction.atomic
def _release(client: ResourceClient, seconds: float, problem: str = "", attempts: int = 0) -> None:
    now, resource = timezone.now(), client.resource
    is_released = client.lease.release(
        due_at=now + timedelta(seconds=seconds),
        attempts=attempts,
        problem=problem,
        failing_since=(resource.failing_since or now) if problem else None,
    )
    if is_released and problem and not resource.failing_since:
        record_event(resource, "heroku.failing", f"The add-on {resource} is out of date at Heroku. {problem}")
    if is_released and seconds < SWEEP_SECONDS:
        triggers.wake(seconds)
