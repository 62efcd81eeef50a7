"""Quotes a request's effect on a team's monthly bill, for pages and dry runs."""

from decimal import Decimal
from uuid import UUID

from provisioning.domain.prices import Quote, dollars
from provisioning.domain.text import counted, megabytes
from provisioning.engine.workflows import P, Workflow
from provisioning.models import Database, Plan
from provisioning.runtime.params import PlanChange


def of_request(workflow: Workflow[P], database: Database, params: P) -> Quote:
    """Quotes an operation that has not run yet."""
    if workflow.quote:
        return workflow.quote(database, params)
    return Quote(Decimal(0), "The bill stays the same: members and the oplog are not charged for.")


def of_create(database: Database, source: UUID | None = None) -> Quote:
    assert database.plan
    copied = Database.objects.get(pk=source) if source else None
    return of_new_database(database.plan, copied, len(database.deployment.shards))


def of_new_plan(database: Database, params: PlanChange) -> Quote:
    return of_plan_change(database, Plan.objects.get(slug=params.plan))


def of_new_database(plan: Plan, source: Database | None = None, shards: int | None = None) -> Quote:
    """Quotes a new database. A copy is expected to be as large as its source is now, with as many shards."""
    stored = source.stored_bytes if source else 0
    price, extra = _monthly(plan, stored), 0
    if plan.shards:
        extra = max(0, (shards or (len(source.deployment.shards) if source else 0)) - plan.shards)
        price += round(extra * plan.terms.of_added_shard(plan.shards).price, 2)
    if price or _is_metered(plan):
        detail = f"The new database adds {dollars(price)} a month to the bill{_basis(plan, stored)}"
    else:
        detail = "The new database is free."
    if extra:
        detail += f" That includes {counted(extra, 'shard')} beyond the plan's, as its source has."
    if source and source.plan and not source.deleted_at and source.plan.price:
        detail += f" {source} is still charged until you delete it."
    return Quote(price, detail)


def of_plan_change(database: Database, plan: Plan) -> Quote:
    assert database.plan
    stored = database.stored_bytes
    before, after = _monthly(database.plan, stored), _monthly(plan, stored)
    change = "stays at" if before == after else f"goes from {dollars(before)} to"
    return Quote(after - before, f"The price {change} {dollars(after)} a month{_basis(plan, stored)}")


def of_pause(database: Database) -> Quote:
    running, paused = _running_and_paused(database)
    basis = f"for its {megabytes(database.stored_bytes)} of storage"
    return Quote(
        paused - running, f"While paused it costs {dollars(paused)} a month {basis}, not {dollars(running)}."
    )


def of_resume(database: Database) -> Quote:
    running, paused = _running_and_paused(database)
    return Quote(
        running - paused, f"The price goes from {dollars(paused)} back to {dollars(running)} a month."
    )


def _running_and_paused(database: Database) -> tuple[Decimal, Decimal]:
    assert database.plan
    shards = len(database.deployment.shards)
    running = of_new_database(database.plan, database, shards).monthly_change
    return running, round(database.plan.terms.while_paused(database.stored_bytes), 2)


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
    included = f"{plan.storage_gb:,g} GB of storage"
    return f": the plan {plan}, with {included}, then {dollars(plan.price_per_extra_gb)} per GB."
