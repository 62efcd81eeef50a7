"""Starts the backups and test restores that are due."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from provisioning.backups.policies import (
    DRILL_RETRY,
)
from provisioning.backups.workflows import BACKUP, DRILL, BackupParams
from provisioning.engine import queue
from provisioning.models import (
    Backup,
    BackupPolicy,
    Database,
    DeploymentState,
    Host,
    Member,
    Occasion,
    Operation,
    OperationKind,
    OperationState,
    Topology,
)
from provisioning.runtime import hosts
from provisioning.runtime.params import BackupSource

RETRY = timedelta(minutes=30)
# The limit for each kind, so that a fleet that is due all at once does not fill the disks and the workers.
AT_ONCE = 2


def start_due() -> None:
    now = timezone.now()
    for policy in _next_due(
        OperationKind.BACKUP, BackupPolicy.objects.filter(next_backup_at__lte=now), "next_backup_at"
    ):
        with transaction.atomic():
            if _claim(policy, "next_backup_at", RETRY):
                add_backup(policy.database, Occasion.SCHEDULED)
    has_backup = Exists(Backup.objects.sound().filter(database=OuterRef("pk")))
    for policy in _next_due(
        OperationKind.DRILL, BackupPolicy.objects.filter(has_backup, next_drill_at__lte=now), "next_drill_at"
    ):
        with transaction.atomic():
            if _claim(policy, "next_drill_at", DRILL_RETRY) and (
                backup := policy.database.backups.sound().first()
            ):
                queue.add(DRILL, policy.database, drill_title(backup), BackupSource(backup.pk))


def add_backup(database: Database, occasion: Occasion) -> Operation:
    return queue.add(BACKUP, database, f"Back up {database}", BackupParams(occasion))


def drill_title(backup: Backup) -> str:
    return f"Prove that the backup of {backup.database} from {backup} restores"


def _next_due(kind: OperationKind, due: QuerySet[BackupPolicy], since: str) -> list[BackupPolicy]:
    same = Operation.objects.unfinished().filter(kind=kind)
    due = due.filter(
        ~Exists(same.filter(database=OuterRef("pk"))), database__deployment__state=DeploymentState.READY
    )
    # Work that waits for an unreachable host does not count towards AT_ONCE.
    stranded = Member.objects.filter(host__in=Host.objects.away(), deployment__topology=Topology.STANDALONE)
    due = due.exclude(database__deployment__in=stranded.values("deployment"))
    if not (first := list(due.select_related("database").order_by(since)[:AT_ONCE])):
        return []
    running = same.filter(state=OperationState.RUNNING, requested_by=None)
    return first[: max(0, AT_ONCE - running.exclude(queue__in=hosts.away_queues()).count())]


def _claim(policy: BackupPolicy, field: str, until_retry: timedelta) -> bool:
    """Moves the due time in `field` to the next retry, and returns whether this caller did so.

    Two schedulers cannot both move it, and a delete that came first has made it null.
    """
    unchanged = BackupPolicy.objects.filter(pk=policy.pk, **{field: getattr(policy, field)})
    return bool(unchanged.update(**{field: timezone.now() + until_retry}))
