"""Spreads hourly work on the databases over the hour, by their ids, which are random."""

from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane.files import write_atomically
from provisioning.models import BackupPolicy

HOUR = 3600


def due(work: str, policies: QuerySet[BackupPolicy]) -> list[UUID]:
    """Returns the databases whose second of the hour has passed since this host last asked for that work."""
    record, now = settings.HOME.run / f"turns-{work}", int(timezone.now().timestamp())
    since = int(record.read_text() or 0) if record.exists() else 0
    write_atomically(record, str(now))
    if not 0 <= now - since < HOUR:
        return list(policies.values_list("pk", flat=True))
    first, last = (UUID(int=2**128 * (second % HOUR) // HOUR) for second in (since, now))
    passed = Q(pk__gte=first, pk__lt=last, _connector=Q.AND if first <= last else Q.OR)
    return list(policies.filter(passed).values_list("pk", flat=True))
