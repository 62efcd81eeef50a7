from datetime import timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from alerts.locks import exclusively
from alerts.models import Alert, AlertChannel, Delivery, Meter
from alerts.rules.meter import Incident

KEPT = timedelta(days=180)
BATCH = 2000


def delete_old() -> None:
    """Deletes old alerts, deliveries and channels, except those with something still to send."""
    horizon = timezone.now() - KEPT
    owed = Delivery.objects.exclude(due_at=None)
    incidents = Meter.objects.exclude(incident=Incident.NONE)
    old_rows = (
        Delivery.objects.filter(created_at__lt=horizon, due_at=None),
        Alert.objects.filter(
            Q(twin=None) | Q(twin__resolved_at__lt=horizon), resolved_at__lt=horizon
        ).exclude(
            Exists(owed.filter(meter__key=OuterRef("key"))) | Exists(incidents.filter(key=OuterRef("key")))
        ),
        Meter.objects.filter(alert=None, deliveries=None),
        AlertChannel.objects.filter(deleted_at__lt=horizon, meters=None),
    )
    for rows in old_rows:
        if rows.exists():
            with exclusively():
                rows.filter(pk__in=list(rows.values_list("pk", flat=True)[:BATCH])).delete()
