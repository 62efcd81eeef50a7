"""The fleet and the control plane, for Prometheus. A scrape reads SQL and asks no member."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from django.conf import settings
from django.db.models import Count, Exists, Min, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from insights.history.figures import SIZE_FIGURES
from insights.latest import latest_readings
from insights.models import Series
from insights.readings import DeploymentReading, MemberReading
from provisioning.models import Database, Deployment, DeploymentState, Member, Operation, OperationState

DATABASE_LABELS = ["database_id", "database"]
MEMBER_LABELS = [*DATABASE_LABELS, "member"]
# Metric name -> (the reading's attribute, help).
MEMBER_GAUGES = {
    "up": ("up", "1 if the member answers, 0 if it is down. Absent while that is unknown."),
    "primary": ("leads", "1 for a primary or a standalone."),
    "uptime_seconds": ("uptime", "Since its process started."),
    "lag_seconds": ("lag", "Behind the primary, beyond its configured delay."),
    "oplog_window_seconds": ("oplog_window", "From the oldest oplog entry to the newest."),
    "oplog_full": ("oplog_full", "1 once the oplog is full; until then its window is only its age."),
    "connections": ("connections", "Open connections."),
    "connection_limit": ("connection_limit", "The most connections that it accepts."),
    "cpu_ratio": ("cpu_share", "Its share of the cores that it may use."),
    "disk_used_bytes": ("disk_used", "Of the file system that holds its data."),
    "disk_size_bytes": ("disk_total", "Of the file system that holds its data."),
    "resident_memory_bytes": ("resident_memory", "Of its process."),
    "cache_size_bytes": ("cache_size", "The limit of the WiredTiger cache."),
    "cache_used_bytes": ("cache_used", "In the WiredTiger cache."),
    "cache_dirty_bytes": ("cache_dirty", "In the WiredTiger cache and not yet written."),
    "queued_operations": ("queued_operations", "Waiting for a lock or a ticket."),
    **{
        f"{name}_per_second": (name, "Between its last two samples.")
        for name in (
            *("inserts", "queries", "updates", "deletes", "getmores", "commands"),
            *("connections_created", "page_faults", "lock_waits", "scanned", "returned"),
        )
    },
}

Labelled = Sequence[tuple[list[str], MemberReading]]


def of_fleet() -> Iterator[Metric]:
    now = timezone.now()
    ready = Database.objects.live().filter(deployment__state=DeploymentState.READY, is_sandbox=False)
    databases = list(ready.values_list("deployment", "id", "name"))
    readings = latest_readings(ready.values("deployment"))
    sampled = [([str(pk), name], readings[of]) for of, pk, name in databases if of in readings]
    members = [([*labels, m.address], m) for labels, reading in sampled for m in reading.members]
    yield from _sample_health(members, now)
    # A figure that is no longer measured must not look current.
    yield from _member_gauges(
        [row for row in members if not row[1].is_stale(now, settings.SAMPLE_STALE_SECONDS)]
    )
    yield from _sizes(sampled)
    yield _deployments()


def of_control_plane() -> Iterator[Metric]:
    now = timezone.now()
    yield _age(
        "operation", "How long the oldest due operation has waited for a worker.", _operation_due(now), now
    )
    yield _age(
        "sample",
        "How long the most overdue member has waited for a sample.",
        _sample_due(),
        now,
        settings.SAMPLE_SECONDS,
    )
    operations = _gauge("operations_unfinished", "Operations that are not over.", ["kind", "state"])
    for *labels, count in Operation.objects.unfinished().values_list("kind", "state").annotate(Count("pk")):
        operations.add_metric(labels, count)
    yield operations


def _gauge(name: str, documentation: str, labels: Sequence[str]) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"changeover_{name}", documentation, labels=labels)


def _sample_health(members: Labelled, now: datetime) -> Iterator[Metric]:
    age = _gauge("member_sample_age_seconds", "Since its last sample began.", MEMBER_LABELS)
    info = _gauge("member_info", "As of its last sample.", [*MEMBER_LABELS, "role", "version", "trouble"])
    for labels, member in members:
        age.add_metric(labels, (now - member.sampled_at).total_seconds())
        info.add_metric([*labels, member.role, member.version, member.trouble or ""], 1)
    yield from (age, info)


def _member_gauges(members: Labelled) -> Iterator[Metric]:
    for name, (attribute, documentation) in MEMBER_GAUGES.items():
        family = _gauge(f"member_{name}", documentation, MEMBER_LABELS)
        for labels, member in members:
            if (value := getattr(member, attribute)) is not None:
                family.add_metric(labels, value)
        yield family


def _sizes(sampled: Sequence[tuple[list[str], DeploymentReading]]) -> Iterator[Metric]:
    for name in SIZE_FIGURES:
        family = _gauge(f"database_{name}_bytes", f"Its {name} size, as last measured.", DATABASE_LABELS)
        for labels, reading in sampled:
            if reading.sizes is not None:
                family.add_metric(labels, sum(getattr(size, name) for size in reading.sizes))
        yield family


def _deployments() -> Metric:
    family = _gauge("deployments", "Deployments that exist.", ["state", "version", "managed"])
    existing = Deployment.objects.exclude(state=DeploymentState.DELETED)
    for state, version, managed, count in existing.values_list("state", "version", "managed").annotate(
        Count("pk")
    ):
        family.add_metric([state, version, str(managed).lower()], count)
    return family


def _age(of: str, documentation: str, since: datetime | None, now: datetime, grace: float = 0) -> Metric:
    seconds = max(0.0, (now - (since or now)).total_seconds() - grace)
    return GaugeMetricFamily(f"changeover_oldest_due_{of}_seconds", documentation, seconds)


def _operation_due(now: datetime) -> datetime | None:
    """Return when the longest-waiting operation was due, except those that queue behind another."""
    ahead = Operation.objects.unfinished().filter(
        database=OuterRef("database"),
        is_aside=OuterRef("is_aside"),
        created_at__lt=OuterRef("created_at"),
    )
    due = Operation.objects.filter(due_at__lte=now).exclude(Q(state=OperationState.QUEUED) & Exists(ahead))
    return due.aggregate(at=Min("due_at"))["at"]


def _sample_due() -> datetime | None:
    """Return the oldest time at which a member was last sampled or, failing that, created."""
    sampled_at = Subquery(Series.objects.filter(id=OuterRef("id")).values("sampled_at"))
    members = Member.objects.filter(deployment__state=DeploymentState.READY)
    return members.aggregate(at=Min(Coalesce(sampled_at, "seen_at", "deployment__created_at")))["at"]
