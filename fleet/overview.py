"""The lists on the operators' Fleet page. Their number of queries does not grow with the fleet."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from alerts import stuck
from alerts.rules.catalogue import RULES, Kind
from fleet.models import Campaign
from provisioning.catalogue import version_edits
from provisioning.domain.lifecycle import Support
from provisioning.domain.versions import sort_key
from provisioning.hosts import reports
from provisioning.models import BackupPolicy, Channel, Host, Operation, OperationState, Version
from provisioning.models.operations import UNFINISHED
from provisioning.runtime import fitness

FAILED_WITHIN = timedelta(hours=24)
# The same as for the alert, unless a database has tuned that.
STUCK_AFTER = timedelta(minutes=RULES[Kind.OPERATION_STUCK].defaults.critical or 0)
NEARLY_FULL = 0.9


@dataclass(frozen=True)
class VersionInUse:
    version: str
    deployments: int
    support: Support
    is_withdrawn: bool


@dataclass(frozen=True)
class Room:
    host: Host
    used_mb: int

    @property
    def free_mb(self) -> int | None:
        return None if self.host.capacity_mb is None else max(self.host.capacity_mb - self.used_mb, 0)

    @property
    def share(self) -> float:
        """How full the host is, from 0 to 1. One without a limit counts as empty."""
        if self.host.capacity_mb is None:
            return 0
        return self.used_mb / self.host.capacity_mb if self.free_mb else 1

    @property
    def is_nearly_full(self) -> bool:
        return self.share >= NEARLY_FULL


def _operations() -> QuerySet[Operation]:
    shown = ("title", "kind", "state", "reason", "asks", "created_at", "progressed_at", "finished_at")
    for_badge = ("memory", "cancel_requested", "pause_requested")
    return Operation.objects.select_related("team", "database").only(
        *shown, *for_badge, "team__name", "database__name"
    )


def troubled_operations() -> QuerySet[Operation]:
    """Returns the operations that are stuck, and then those that lately failed or were rolled back."""
    now = timezone.now()
    stalled = stuck.stalled_since(now - STUCK_AFTER)
    ended_badly = (OperationState.FAILED, OperationState.ROLLED_BACK)
    troubled = Q(pk__in=stalled) | Q(state__in=ended_badly, finished_at__gte=now - FAILED_WITHIN)
    return _operations().filter(troubled).order_by(F("finished_at").desc(nulls_first=True), "created_at")


def unfinished_operations() -> QuerySet[Operation]:
    """Returns the operations that have started, oldest first, and then the queued ones."""
    started_first = F("started_at").asc(nulls_last=True)
    return _operations().filter(state__in=UNFINISHED).order_by(started_first, "created_at")


def late_backups() -> QuerySet[BackupPolicy]:
    return BackupPolicy.objects.late().select_related("database__team").order_by("backup_due_at", "pk")


def unfinished_campaigns() -> QuerySet[Campaign]:
    return Campaign.objects.filter(state__in=UNFINISHED).order_by("-halted", "created_at")


def versions_in_use() -> list[VersionInUse]:
    """Returns the versions that deployments run: withdrawn ones first, and then the oldest."""
    updates = fitness.updates()
    withdrawn = set(Version.objects.filter(channel=Channel.WITHDRAWN).values_list("version", flat=True))
    rows = [
        VersionInUse(version, count, updates.support_of(version), version in withdrawn)
        for version, count in version_edits.running().items()
    ]
    return sorted(rows, key=lambda row: (not row.is_withdrawn, sort_key(row.version)))


def room_on_hosts() -> list[Room]:
    """Returns each host's memory: silent hosts first, and then the fullest."""
    hosts = list(Host.objects.filter(written_off_at=None).order_by("name", "pk"))
    rooms = [Room(host, host.used_mb) for host in reports.with_load(hosts)]  # type: ignore[attr-defined]
    return sorted(rooms, key=lambda room: (not room.host.is_silent, -room.share))
