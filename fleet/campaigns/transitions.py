"""Changes a campaign and its targets under one lock, and keeps the campaign's counts in step."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from fleet.models import Campaign, Target, TargetState
from fleet.models.campaigns import OPEN
from provisioning.models.operations import UNFINISHED

DATABASES_AT_ONCE = 1000


def lock_campaigns(pk: UUID | None = None) -> dict[UUID, Campaign]:
    """Locks every campaign that is under way, since they share the limit per host."""
    rows = Campaign.objects.filter(Q(state__in=UNFINISHED) | Q(due_at__isnull=False) | Q(pk=pk))
    return {row.pk: row for row in rows.select_for_update(no_key=True).order_by("created_at", "pk")}


@contextmanager
def changing(pk: UUID) -> Iterator[Campaign]:
    with transaction.atomic():
        campaign = lock_campaigns(pk)[pk]
        yield campaign
        campaign.save()


def move(campaign: Campaign, target: Target, state: TargetState, reason: str = "") -> None:
    counts = (campaign.waves or [])[target.wave]["counts"]
    counts[target.state] -= 1
    counts[state.value] = counts.get(state, 0) + 1
    target.state, target.reason, target.held_since = state, reason, None
    if state == TargetState.WAITING:
        target.is_canary = False
    if state not in OPEN:
        target.owes_notice, target.finished_at = True, timezone.now()
        target.to_version = target.deployment.version
    target.save()


def recount(campaign: Campaign) -> None:
    """Recomputes the waves' counts, after many targets were changed in one statement."""
    waves = campaign.waves or []
    for wave in waves:
        wave["counts"] = {}
    for number, state, count in campaign.targets.values_list("wave", "state").annotate(Count("pk")):
        waves[number]["counts"][state] = count


def first_batch(targets: QuerySet[Target]) -> list[Target]:
    """Returns the first targets, up to about DATABASES_AT_ONCE databases, to keep a transaction short."""
    taken, databases = [], 0
    for target in targets.order_by("pk")[:DATABASES_AT_ONCE]:
        if databases >= DATABASES_AT_ONCE:
            break
        taken.append(target)
        databases += target.databases
    return taken
