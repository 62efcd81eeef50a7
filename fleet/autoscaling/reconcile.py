"""Updates each database's load streak once a minute, and requests the plan change that is due."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.refusals import Refusal
from controlplane.times.durations import duration
from fleet.autoscaling import bounds
from fleet.autoscaling.loads import recent_loads
from fleet.models.autoscaling import Autoscaling
from fleet.rules import scaling
from fleet.rules.scaling import Load, PlanRange, PlanSize, Strain
from provisioning.models import Database, DeploymentState, Operation, OperationKind, Plan
from provisioning.resizing import services as resizing
from provisioning.resizing.reachability import obstacle
from provisioning.runtime.operations import Requester

BATCH = 200


def reconcile_all() -> None:
    """Reconciles every database that has autoscaling on. It costs one query if none has."""
    rows = Autoscaling.objects.filter(
        enabled=True, database__deleted_at=None, database__deployment__state=DeploymentState.READY
    )
    ids = list(rows.values_list("pk", flat=True))
    for first in range(0, len(ids), BATCH):
        _reconcile_batch(list(_with_related(rows.filter(pk__in=ids[first : first + BATCH]))), timezone.now())


def _with_related(rows: QuerySet[Autoscaling]) -> QuerySet[Any]:
    own = Operation.objects.filter(database=OuterRef("pk"))
    changes = own.filter(kind=OperationKind.CHANGE_PLAN, finished_at__isnull=False).order_by("-finished_at")
    return (
        rows.select_related("smallest", "largest", "database__plan", "database__deployment")
        .defer("database__deployment__key")
        .prefetch_related("database__deployment__members")
        .annotate(
            changed_at=Subquery(changes.values("finished_at")[:1]),
            is_busy=Exists(own.unfinished().on_members()),
        )
    )


def _reconcile_batch(rows: Sequence[Any], now: datetime) -> None:
    plans = list(Plan.objects.all())
    loads = recent_loads((member.pk for row in rows for member in row.database.deployment.members.all()), now)
    begun = [row for row in rows if _update_streak(row, plans, loads, now)]
    Autoscaling.objects.filter(pk__in=[row.pk for row in rows]).update(looked_at=now)
    Autoscaling.objects.bulk_update(begun, ["strain", "strain_since", "held_back"])


def _update_streak(row: Any, plans: Sequence[Plan], loads: Mapping[UUID, Load], now: datetime) -> bool:
    """Updates a database's streak, and resizes it if that is due. Returns whether a new streak began."""
    plan_range = _plan_range(row, plans)
    holders = [member for member in row.database.deployment.members.all() if not member.conf.arbiter]
    strain = scaling.strain_of([loads.get(member.pk) for member in holders], plan_range)
    if row.is_busy and strain == Strain.PRESSED:
        # A sync, a restart or an index build strains members too, and passes.
        strain = Strain.NEITHER
    streak = row.streak.continued(strain, now)
    if streak.since == now:
        row.strain, row.strain_since, row.held_back = strain, now, ""
        return True
    if not row.is_busy and scaling.is_due(streak, row.delays, row.changed_at):
        signs = (loads[m.pk].why_pressed(plan_range.present.memory_mb) for m in holders if m.pk in loads)
        sign = next(filter(None, signs), None)
        what = f"a member of {row.database} {sign}" if sign else f"{row.database} has had room to spare"
        _resize(
            row,
            scaling.target(streak, plan_range),
            f"For {duration((now - streak.since).total_seconds())}, {what}.",
        )
    return False


def _plan_range(row: Autoscaling, plans: Sequence[Plan]) -> PlanRange:
    database = row.database
    assert database.plan

    def size(plan: Plan) -> PlanSize:
        return PlanSize(
            plan.slug, plan.name, plan.memory_mb, plan.price, plan.terms.monthly(database.stored_bytes)
        )

    reachable = [size(plan) for plan in plans if not obstacle(database, plan)]
    present = replace(size(database.plan), memory_mb=database.deployment.memory_mb)
    return PlanRange(reachable, present, size(row.smallest), size(row.largest))


@transaction.atomic
def _resize(row: Autoscaling, target: PlanSize | None, why: str) -> None:
    database = row.database
    # Its customer may have changed the settings, or the plan, since they were read.
    as_read = {name: getattr(row, name) for name in bounds.FIELDS} | {"database__plan": database.plan}
    unchanged = Autoscaling.objects.filter(pk=row.pk, **as_read)
    if not unchanged.select_for_update(no_key=True, of=["self"]).exists():
        return
    held_back = (
        "It is already on the largest plan that its settings allow."
        if not target
        else _request_change(database, target, why)
    )
    if held_back != row.held_back:
        unchanged.update(held_back=held_back)
        if held_back:
            record_event(
                database, "autoscaling.held_back", f"{why} Autoscaling cannot resize it. {held_back}"
            )


def _request_change(database: Database, target: PlanSize, why: str) -> str:
    """Requests the plan change. Returns why it was refused, or an empty string."""
    try:
        operation = resizing.change_plan(Requester(None), database, target.slug)
    except Refusal as refusal:
        return str(refusal)
    message = (
        f"{why} Autoscaling moves it to the plan {target.name}, with {target.memory_mb:,} MB per member."
    )
    record_event(operation, "autoscaling.resized", message, plan=target.slug)
    return ""
