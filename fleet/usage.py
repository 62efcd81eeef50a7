"""What teams use and what it costs, in the same few queries however many there are."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Sum
from django.utils import timezone

from controlplane.accounts.models import Team
from fleet.rules import cost
from fleet.rules.cost import FOR_EVER, History, Line, Month
from provisioning.catalogue.plans import counted_databases
from provisioning.domain.prices import Terms
from provisioning.domain.sizes import GIGABYTE
from provisioning.engine.workflows import creating_kinds
from provisioning.models import (
    Database,
    FormerPlan,
    FormerPrice,
    Operation,
    OperationKind,
    OperationState,
    PausedPeriod,
    Plan,
    StoragePeak,
)

NOTHING = Decimal("0.00")
ADDED_SHARD = "added shard"
# Model instances would cost several times as much.
COLUMNS = (
    "id",
    "team_id",
    "plan__slug",
    "plan__storage_gb",
    "stored_bytes",
    "created_at",
    "deleted_at",
    "plan__shards",
)


@dataclass(frozen=True)
class Charge:
    team_id: UUID
    lines: list[Line]
    # By the month's end, if it stays as it is.
    expected: Decimal

    @property
    def cost(self) -> Decimal:
        return sum((line.cost for line in self.lines), NOTHING)


@dataclass
class Statement:
    team: Team
    month: Month
    # These two are as of now, whatever the month.
    databases: int = 0
    stored_bytes: int = 0
    cost: Decimal = NOTHING
    expected: Decimal = NOTHING


def hosted_in(month: Month) -> QuerySet[Database]:
    """Returns the month's billable databases: not watched ones, rehearsal copies or failed creates."""
    ended = (OperationState.FAILED, OperationState.CANCELLED)
    unmade = Operation.objects.filter(database=OuterRef("pk"), kind__in=creating_kinds(), state__in=ended)
    # A restore of the control plane also cancels creates that had finished after its archive was taken.
    return (
        Database.objects.filter(plan__isnull=False, is_scratch=False, created_at__lt=month.end)
        .filter(Q(deleted_at=None) | Q(deleted_at__gt=month.start), Q(has_served=True) | ~Exists(unmade))
        .customers()
    )


def statements(teams: Sequence[Team], month: Month) -> list[Statement]:
    found = {team.pk: Statement(team, month) for team in teams}
    totals = counted_databases().filter(team__in=found).values_list("team")
    for team_id, number, size in totals.annotate(Count("pk"), Sum("stored_bytes")):
        found[team_id].databases, found[team_id].stored_bytes = number, size
    priced = Q(price__gt=0) | Q(price_per_extra_gb__gt=0)
    ever_priced = Plan.objects.filter(priced | Q(pk__in=FormerPrice.objects.filter(priced).values("plan")))
    moved = FormerPlan.objects.filter(database=OuterRef("pk"))
    paid = hosted_in(month).filter(Q(plan__in=ever_priced) | Exists(moved), team__in=found)
    for charge in charges(paid, month).values():
        found[charge.team_id].cost += charge.cost
        found[charge.team_id].expected += charge.expected
    return list(found.values())


def with_charges(page: Iterable[Database], month: Month) -> list[tuple[Database, Charge]]:
    rows = list(page)
    found = charges(Database.objects.filter(pk__in=[row.pk for row in rows]), month)
    return [(row, found[row.pk]) for row in rows]


def charges(databases: QuerySet[Database], month: Month) -> dict[UUID, Charge]:
    now, rows = timezone.now(), list(databases.values_list(*COLUMNS, named=True))
    plans, peaks = defaultdict(list), defaultdict[UUID, dict[date, int]](dict)
    former = FormerPlan.objects.filter(database__in=databases, until__gt=month.start).order_by("until")
    for pk, until, slug in former.values_list("database", "until", "plan__slug"):
        plans[pk].append((until, slug))
    days = StoragePeak.objects.filter(
        database__in=databases, day__range=(month.start.date(), month.end.date())
    )
    for pk, day, size in days.values_list("database", "day", "stored_bytes"):
        peaks[pk][day] = size
    prices, pauses = _prices_since(month.start), _pauses(databases, month)
    shards = _added_shards(databases) if any(row.plan__shards for row in rows) else {}
    return {
        row.id: _charge(
            row, month, now, plans[row.id], prices, peaks[row.id], shards.get(row.id, ()), pauses[row.id]
        )
        for row in rows
    }


def _pauses(databases: QuerySet[Database], month: Month) -> dict[UUID, list[tuple[datetime, int | None]]]:
    """Returns each database's history up to the end of its last pause: its size while paused, else None."""
    found: dict[UUID, list[tuple[datetime, int | None]]] = defaultdict(list)
    rows = PausedPeriod.objects.filter(Q(until=None) | Q(until__gt=month.start), database__in=databases)
    for pk, since, until, size in rows.order_by("since").values_list(
        "database", "since", "until", "stored_bytes"
    ):
        found[pk] += [(since, None), (until or FOR_EVER, size)]
    return found


def _added_shards(databases: QuerySet[Database]) -> dict[UUID, list[datetime]]:
    """Returns, for each database, the times at which added shards joined its cluster."""
    added = Operation.objects.filter(kind=OperationKind.ADD_SHARD, state=OperationState.SUCCEEDED)
    found: dict[UUID, list[Any]] = defaultdict(list)
    for pk, at in (
        added.filter(database__in=databases).order_by("finished_at").values_list("database", "finished_at")
    ):
        found[pk].append(at)
    copies = Operation.objects.filter(database__in=databases, params__extra_shards__gt=0)
    for pk, at, params in copies.values_list("database", "database__created_at", "params"):
        found[pk] += [at] * params["extra_shards"]
    return found


def _prices_since(start: datetime) -> dict[str, History[Terms]]:
    prices = defaultdict(list)
    for former in FormerPrice.objects.filter(until__gt=start).select_related("plan").order_by("until"):
        prices[former.plan.slug].append((former.until, former.terms))
    return {plan.slug: [*prices[plan.slug], (FOR_EVER, plan.terms)] for plan in Plan.objects.all()}


def _charge(
    row: Any,
    month: Month,
    now: datetime,
    former_plans: History[str],
    prices: dict[str, History[Terms]],
    peaks: dict[date, int],
    added_shards: Sequence[datetime],
    past_pauses: History[int | None],
) -> Charge:
    today, pauses = now.astimezone(UTC).date(), [*past_pauses, *cost.NEVER_PAUSED]
    held = 0 if row.deleted_at or row.stored_bytes <= row.plan__storage_gb * GIGABYTE else row.stored_bytes

    def stored_on(day: date) -> int:
        return max(peaks.get(day, 0), held if day >= today else 0)

    def until(end: datetime) -> list[Line]:
        plans = [*former_plans, (FOR_EVER, row.plan__slug)]
        stored = stored_on if peaks or held else None
        end = row.deleted_at or end
        found = cost.lines(month, row.created_at, end, plans, prices, stored, pauses)
        for since in added_shards:
            each = [
                (until, terms.of_added_shard(row.plan__shards)) for until, terms in prices[row.plan__slug]
            ]
            own = cost.lines(month, since, end, [(FOR_EVER, ADDED_SHARD)], {ADDED_SHARD: each}, None, pauses)
            found += [line for line in own if not line.is_paused]
        return found

    return Charge(row.team_id, until(now), sum((line.cost for line in until(month.end)), NOTHING))


def record_storage_peaks() -> None:
    """Records today's peak of each database over its plan's storage. It is one query if none rose."""
    today = timezone.now().astimezone(UTC).date()
    known = StoragePeak.objects.filter(
        database=OuterRef("pk"), day=today, stored_bytes__gte=OuterRef("stored_bytes")
    )
    over = Database.objects.live().filter(
        ~Exists(known), plan__price_per_extra_gb__gt=0, stored_bytes__gt=F("plan__storage_gb") * GIGABYTE
    )
    peaks = [
        StoragePeak(database_id=pk, day=today, stored_bytes=size)
        for pk, size in over.values_list("pk", "stored_bytes")
    ]
    StoragePeak.objects.bulk_create(
        peaks, 1000, update_conflicts=True, unique_fields=["database", "day"], update_fields=["stored_bytes"]
    )
