"""Rolls samples up into coarser tiers, and drops what has expired or has no subject any more."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from uuid import UUID

from django.db import transaction
from django.db.models import F

from insights.history.figures import Summary
from insights.history.tiers import MINUTES, TIERS, Tier
from insights.models import Point, Series, Watch
from provisioning.models import DeploymentState, Member

# A sample is dated by its beginning, and written up to this much later.
SETTLING_SECONDS = 60
SERIES_PER_TRANSACTION = 20


def roll_up(now: float) -> None:
    delete_orphaned_series()
    until = MINUTES.start_of(now - SETTLING_SECONDS)
    behind = defaultdict(list)
    for pk, since in Series.objects.filter(rolled_up_to__lt=until).values_list("id", "rolled_up_to"):
        behind[since].append(pk)
    for since, ids in behind.items():
        for start in range(0, len(ids), SERIES_PER_TRANSACTION):
            _advance(ids[start : start + SERIES_PER_TRANSACTION], since, until, now)


def delete_orphaned_series() -> None:
    Watch.objects.filter(deployment__state=DeploymentState.DELETED).delete()
    of_deleted = Series.objects.filter(deployment__state=DeploymentState.DELETED)
    of_removed = Series.objects.exclude(id=F("deployment")).exclude(id__in=Member.objects.values("id"))
    for series in (of_deleted | of_removed).only("id"):
        series.delete()


def _advance(ids: Sequence[UUID], since: int, until: int, now: float) -> None:
    """Roll the series up to `until`. Safe to repeat: nothing expires before the tier above is written."""
    for finer, tier in pairwise(TIERS):
        start, end = tier.start_of(since), tier.start_of(until)
        if start < end:
            Point.objects.bulk_create(_rolled_up(ids, finer, tier, start, end), ignore_conflicts=True)
    with transaction.atomic():
        Series.objects.filter(id__in=ids).update(rolled_up_to=until)
        for tier in TIERS:
            Point.objects.filter(series__in=ids, step=tier.step, at__lt=now - tier.keep).delete()


def _rolled_up(ids: Sequence[UUID], finer: Tier, tier: Tier, start: int, end: int) -> list[Point]:
    rows = Point.objects.filter(series__in=ids, step=finer.step, at__gte=start, at__lt=end)
    periods = defaultdict(list)
    for pk, at, packed, part in rows.values_list("series", "at", "figures", "primary_part"):
        periods[pk, tier.start_of(at)].append(Summary.unpack(finer.step, packed, part))
    return [_point(pk, tier, at, Summary.of(parts)) for (pk, at), parts in periods.items()]


def _point(series_id: UUID, tier: Tier, at: int, summary: Summary) -> Point:
    part = summary.primary_part.pack() if summary.primary_part else None
    return Point(series_id=series_id, step=tier.step, at=at, figures=summary.pack(), primary_part=part)
