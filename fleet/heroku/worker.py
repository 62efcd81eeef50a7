"""Takes the resources that are due, one at a time, and books each one's next look."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from controlplane import leases
from controlplane.backoff import Backoff
from fleet.heroku import reconcile, triggers
from fleet.heroku.client import LEASE_SECONDS, Hold, Stuck
from fleet.heroku.platform import CallFailed
from fleet.models import HerokuNudge, HerokuResource, ResourceState

logger = logging.getLogger(__name__)

LONGEST_WAIT_SECONDS = 300
BACKOFF = Backoff.doubling(2, LONGEST_WAIT_SECONDS)
# A grant lasts five minutes.
GRANT_BACKOFF = Backoff.doubling(2, 15)
ROUND_SECONDS = 60


def tend() -> None:
    while settings.HEROKU_ENABLED and (resource := take()):
        attend(resource)


def take() -> HerokuResource | None:
    """The lease is also the retry: if this worker dies, the resource is due when it ends."""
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


def attend(resource: HerokuResource) -> None:
    hold = Hold(resource)
    try:
        _book(hold, reconcile.look(hold))
    except leases.LeaseLost:
        pass
    except Stuck as stuck:
        _book(hold, reconcile.REVIEW_SECONDS, str(stuck))
    except CallFailed as failure:
        _retry(hold, str(failure), failure.retry_after)
    except Exception as error:
        logger.exception("The Heroku resource %s could not be looked at", resource.pk)
        _retry(hold, f"Changeover failed ({type(error).__name__}). Its log has more.")


def _retry(hold: Hold, problem: str, asked_seconds: int = 0) -> None:
    attempts = hold.resource.attempts + 1
    backoff = BACKOFF if hold.resource.refresh_token else GRANT_BACKOFF
    wait = max(backoff.seconds_after(attempts), min(asked_seconds, LONGEST_WAIT_SECONDS))
    _book(hold, wait, problem, attempts)


@transaction.atomic
def _book(hold: Hold, seconds: float, problem: str = "", attempts: int = 0) -> None:
    now, resource = timezone.now(), hold.resource
    is_booked = hold.lease.release(
        due_at=now + timedelta(seconds=seconds),
        attempts=attempts,
        problem=problem,
        failing_since=(resource.failing_since or now) if problem else None,
    )
    if is_booked and problem and not resource.failing_since:
        resource.tell("failing", f"Heroku is not up to date on {resource}. {problem}")
    if is_booked and seconds < ROUND_SECONDS:
        triggers.wake(seconds)
