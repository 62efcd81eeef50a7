"""Alerts and deliveries, for Prometheus."""

from collections.abc import Iterator

from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from alerts.models import Alert, AlertChannel, Delivery
from alerts.rules.audiences import Audience


def collect() -> Iterator[Metric]:
    labels = ["kind", "severity", "state"]
    alerts = GaugeMetricFamily("changeover_alerts_open", "Alerts that have not resolved.", labels=labels)
    for *values, count in (
        Alert.objects.open().of(Audience.OPERATORS).values_list(*labels).annotate(Count("pk"))
    ):
        alerts.add_metric(values, count)
    yield alerts

    now = timezone.now()
    oldest_due = Delivery.objects.due(now).aggregate(at=Min("due_at"))["at"] or now
    pending = Delivery.objects.filter(due_at__isnull=False).aggregate(count=Count("pk"), at=Min("created_at"))
    yield GaugeMetricFamily(
        "changeover_oldest_due_delivery_seconds",
        "How long the oldest due delivery has waited for a worker.",
        (now - oldest_due).total_seconds(),
    )
    yield GaugeMetricFamily(
        "changeover_oldest_pending_delivery_seconds",
        "The age of the oldest delivery that is still pending, retries included.",
        (now - (pending["at"] or now)).total_seconds(),
    )
    yield GaugeMetricFamily(
        "changeover_deliveries_pending", "Deliveries that are still pending.", pending["count"]
    )
    yield GaugeMetricFamily(
        "changeover_alert_channels_failing",
        "Notification channels whose deliveries keep failing.",
        AlertChannel.objects.live().filter(keeps_failing=True).count(),
    )
