"""The churn that holds now, as pages and alerts read it."""

from collections.abc import Iterable
from datetime import timedelta
from uuid import UUID

from django.utils import timezone

from insights.models import Churn

# Each host renews or removes its members' rows every minute. Older ones are those of a silent host.
STALE = timedelta(minutes=5)


def current_churn(database_ids: Iterable[UUID] | None = None) -> list[Churn]:
    """Return the busiest member's row for each database and subject, in one query; by default the fleet's."""
    rows = Churn.objects.filter(measured_at__gt=timezone.now() - STALE, database__deleted_at=None)
    if database_ids is not None:
        rows = rows.filter(database__in=database_ids)
    busiest: dict[tuple[UUID, str], Churn] = {}
    for row in rows.order_by("-logins_per_minute", "pk"):
        busiest.setdefault((row.database_id, row.subject), row)
    return list(busiest.values())
