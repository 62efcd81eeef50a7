"""Members' recent load, from their stored samples."""

from collections.abc import Iterable
from dataclasses import fields
from datetime import datetime
from uuid import UUID

from django.conf import settings

from fleet.rules.scaling import Load
from insights.history.figures import MEMBER_FIGURES
from insights.history.query import summaries_since

PLACES = [MEMBER_FIGURES.index(field.name) for field in fields(Load)]


def recent_loads(member_ids: Iterable[UUID], now: datetime) -> dict[UUID, Load]:
    """Reads members' loads in one query, leaving out any that lacks a figure, as when it is down."""
    since = now.timestamp() - max(60, 2 * settings.SAMPLE_SECONDS)
    return {
        pk: Load(*(summary.means[place] for place in PLACES))
        for pk, summary in summaries_since(member_ids, since).items()
        if all(map(summary.knows, PLACES))
    }
