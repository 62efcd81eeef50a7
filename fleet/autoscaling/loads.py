"""Members' recent load, from their stored samples."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields
from datetime import datetime
from uuid import UUID

from django.conf import settings

from fleet.rules.scaling import Load
from insights.history.figures import MEMBER_FIGURES, Summary
from insights.history.tiers import RAW
from insights.models import Point

PLACES = [MEMBER_FIGURES.index(field.name) for field in fields(Load)]


def recent_loads(member_ids: Iterable[UUID], now: datetime) -> dict[UUID, Load]:
    """In one query. A member that lacks a figure, such as one that is down, is left out."""
    since = now.timestamp() - max(60, 2 * settings.SAMPLE_SECONDS)
    points = Point.objects.filter(series__in=list(member_ids), step=RAW.step, at__gte=int(since))
    samples = defaultdict(list)
    for pk, packed in points.values_list("series", "figures"):
        samples[pk].append(Summary.unpack(RAW.step, packed))
    summaries = {pk: Summary.of(parts) for pk, parts in samples.items()}
    return {
        pk: Load(*(summary.means[place] for place in PLACES))
        for pk, summary in summaries.items()
        if all(map(summary.knows, PLACES))
    }
