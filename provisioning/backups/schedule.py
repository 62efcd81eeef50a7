"""Starts the backups and test restores that are due, a few at a time on each host."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import CharField, Exists, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce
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
# An operation that has not begun by then waits for another one, and takes nothing from its host.
STARTING = timedelta(seconds=30)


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
    return f"Test restore of the backup of {backup.database} from {backup}"


def _next_due(kind: OperationKind, due: QuerySet[BackupPolicy], since: str) -> Iterator[BackupPolicy]:
    """Yields the policies that have been due longest, until their hosts are full."""
    same = Operation.objects.unfinished().filter(kind=kind)
    due = due.filter(
        ~Exists(same.filter(database=OuterRef("pk"))), database__deployment__state=DeploymentState.READY
    )
    stranded = Member.objects.filter(host__in=Host.objects.away(), deployment__topology=Topology.STANDALONE)
    due = due.exclude(database__deployment__in=stranded.values("deployment"))
    if not due.exists():
        return
    at_work = Q(state=OperationState.RUNNING) | Q(created_at__gt=timezone.now() - STARTING)
    # Work that waits for an unreachable host holds up no other.
    running = same.filter(at_work, requested_by=None).exclude(queue__in=hosts.away_queues())
    busy = Counter(running.annotate(host=_likely_host()).values_list("host", flat=True))
    candidates = due.annotate(host=_likely_host()).select_related("database").order_by(since)
    while policy := candidates.exclude(
        host__in=[host for host, count in busy.items() if count >= settings.BACKUPS_PER_HOST]
    ).first():
        busy[policy.host] += 1
        yield policy


def _likely_host() -> Coalesce:
    """Returns an expression for the host of a row's database: that of its last backup, or its first."""
    last = Backup.objects.good().filter(database=OuterRef(OuterRef("database"))).values("member")[:1]
    members = Member.objects.filter(deployment=OuterRef("database__deployment")).values("host")
    choices = (members.filter(address=Subquery(last)), members)
    return Coalesce(*(Subquery(choice[:1]) for choice in choices), Value(""), output_field=CharField())


def _claim(policy: BackupPolicy, field: str, until_retry: timedelta) -> bool:
    """Moves the due time in `field` to the next retry, and returns whether this caller did so.

    Two schedulers cannot both move it, and a delete that came first has made it null.
    """
    unchanged = BackupPolicy.objects.filter(pk=policy.pk, **{field: getattr(policy, field)})
    return bool(unchanged.update(**{field: timezone.now() + until_retry}))
