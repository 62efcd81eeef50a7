"""Starting the backups and drills that are due."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from provisioning.engine import queue
from provisioning.models import (
    Backup,
    BackupPolicy,
    Database,
    DeploymentState,
    Occasion,
    Operation,
    OperationKind,
    OperationState,
)
from provisioning.workflows.backups import retention

RETRY = timedelta(minutes=30)
# Of each kind, so that a fleet that is due all at once does not fill the disks and the workers.
AT_ONCE = 2


def replan(database: Database) -> None:
    """In the transaction of a new or deleted backup, or of a new policy. Any backup restarts the clock."""
    serving = BackupPolicy.objects.filter(pk=database.pk, database__deployment__state=DeploymentState.READY)
    if policy := serving.select_for_update(of=["self"]).first():
        _plan(policy)
        policy.save()
        retention.set_expiry(policy.database)


def _plan(policy: BackupPolicy) -> None:
    now, backups = timezone.now(), policy.database.backups.good()
    newest = backups.first()
    due_at = (
        newest.created_at + timedelta(hours=policy.every_hours) if newest else policy.backup_due_at or now
    )
    policy.next_backup_at = policy.backup_due_at = max(due_at, now) if policy.every_hours else None
    proven = (
        backups.exclude(proven_at=None).order_by("-proven_at").values_list("proven_at", flat=True).first()
    )
    drill_at = proven + timedelta(days=policy.drill_every_days) if proven else policy.next_drill_at or now
    policy.next_drill_at = drill_at if policy.drill_every_days else None
    # Without a schedule, the oplog since the last backup would pile up for ever.
    if not (policy.point_in_time and policy.every_hours and newest and newest.position):
        policy.position = policy.chain = policy.captured_at = policy.hole_found_at = None
    elif policy.position is None:
        _resume_capture(policy, newest.position)


def _resume_capture(policy: BackupPolicy, position: int) -> None:
    latest = policy.database.oplog_slices.filter(last__gte=position).order_by("last").last()
    policy.position, policy.chain = (latest.last, latest.chain) if latest else (position, position)
    policy.captured_at = timezone.now()


def start_due() -> None:
    now = timezone.now()
    for policy in _turn_of(
        OperationKind.BACKUP, BackupPolicy.objects.filter(next_backup_at__lte=now), "next_backup_at"
    ):
        with transaction.atomic():
            if _claim(policy, "next_backup_at", RETRY):
                add_backup(policy.database, Occasion.SCHEDULED)
    has_backup = Exists(Backup.objects.good().filter(database=OuterRef("pk")))
    for policy in _turn_of(
        OperationKind.DRILL, BackupPolicy.objects.filter(has_backup, next_drill_at__lte=now), "next_drill_at"
    ):
        with transaction.atomic():
            # Success moves it further. A drill that fails is tried daily.
            if _claim(policy, "next_drill_at", timedelta(days=1)) and (
                backup := policy.database.backups.good().first()
            ):
                queue.add(
                    policy.database,
                    OperationKind.DRILL,
                    drill_title(backup),
                    "drill_run",
                    {"backup": str(backup.pk)},
                )


def add_backup(database: Database, occasion: Occasion) -> Operation:
    params = {"occasion": occasion}
    return queue.add(database, OperationKind.BACKUP, f"Back up {database}", "backup_start", params)


def drill_title(backup: Backup) -> str:
    return f"Prove that the backup of {backup.database} from {backup} restores"


def _turn_of(kind: OperationKind, due: QuerySet[BackupPolicy], since: str) -> list[BackupPolicy]:
    same = Operation.objects.unfinished().filter(kind=kind)
    due = due.filter(
        ~Exists(same.filter(database=OuterRef("pk"))), database__deployment__state=DeploymentState.READY
    )
    if not (first := list(due.select_related("database").order_by(since)[:AT_ONCE])):
        return []
    return first[: max(0, AT_ONCE - same.filter(state=OperationState.RUNNING, requested_by=None).count())]


def _claim(policy: BackupPolicy, field: str, until_retry: timedelta) -> bool:
    """Two schedulers cannot both move it, and a delete that came first has made it null."""
    unchanged = BackupPolicy.objects.filter(pk=policy.pk, **{field: getattr(policy, field)})
    return bool(unchanged.update(**{field: timezone.now() + until_retry}))
