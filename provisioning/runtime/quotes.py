"""What a request would do to a team's monthly bill. Pages and dry runs say it before anything starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from provisioning.domain.prices import dollars
from provisioning.models import Database, OperationKind, Plan
from provisioning.models.operations import CREATES


@dataclass(frozen=True)
class Quote:
    # In dollars. Negative if the bill falls.
    monthly_change: Decimal
    detail: str


def of_request(database: Database, kind: OperationKind, params: Mapping[str, Any]) -> Quote:
    """The quote for an operation with these parameters, which has not run yet."""
    assert database.plan
    if kind in CREATES:
        source = Database.objects.get(pk=params["source"]) if "source" in params else None
        return of_new_database(database.plan, source)
    if kind in (OperationKind.CONVERT, OperationKind.CHANGE_PLAN):
        return of_plan_change(database, Plan.objects.get(slug=params["plan"]))
    if kind == OperationKind.ADD_SHARD:
        price = database.plan.terms.of_added_shard(database.plan.shards).price
        return Quote(price, f"Another shard adds {dollars(price)} a month to the bill.")
    return Quote(Decimal(0), "The bill stays the same: members and the oplog are not charged for.")


def of_new_database(plan: Plan, source: Database | None = None) -> Quote:
    """A copy is expected to be as large as its source is now."""
    stored = source.stored_bytes if source else 0
    price = _monthly(plan, stored)
    if price or _is_metered(plan):
        detail = f"The new database adds {dollars(price)} a month to the bill{_basis(plan, stored)}"
    else:
        detail = "The new database is free."
    if source and source.plan and not source.deleted_at and source.plan.price:
        detail += f" {source} is still charged until you delete it."
    return Quote(price, detail)


def of_plan_change(database: Database, plan: Plan) -> Quote:
    assert database.plan
    stored = database.stored_bytes
    before, after = _monthly(database.plan, stored), _monthly(plan, stored)
    change = "stays at" if before == after else f"goes from {dollars(before)} to"
    return Quote(after - before, f"The price {change} {dollars(after)} a month{_basis(plan, stored)}")


def _is_metered(plan: Plan) -> bool:
    return bool(plan.price_per_extra_gb) and not plan.is_shared


def _monthly(plan: Plan, stored_bytes: int) -> Decimal:
    return round(plan.terms.monthly(stored_bytes), 2) if _is_metered(plan) else plan.price


def _basis(plan: Plan, stored_bytes: int) -> str:
    if not _is_metered(plan):
        return f", on the plan {plan}."
    if extra := plan.terms.extra_gb(stored_bytes):
        storage = f"{extra:,.2f} GB beyond its {plan.storage_gb:,g} GB at {dollars(plan.price_per_extra_gb)}"
        return f": {dollars(plan.price)} for the plan {plan}, and {storage} per GB."
    return f": the plan {plan}, with {plan.storage_gb:,g} GB, then {dollars(plan.price_per_extra_gb)} per GB."
