"""Adding, editing and deleting plans. No edit resizes a member or changes past charges."""

import re
from collections.abc import Mapping
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Count, ProtectedError, Q, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from controlplane.accounts.access import require_operator
from controlplane.accounts.events import new_event, record_event, record_events
from controlplane.accounts.models import Team, User
from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare, one_line
from provisioning.catalogue import plans
from provisioning.catalogue.plans import CONVERTED_PLAN
from provisioning.domain import cluster
from provisioning.domain.layout import checked_layout
from provisioning.domain.prices import dollars
from provisioning.domain.sizes import GIGABYTE
from provisioning.domain.text import counted, listed
from provisioning.models import Database, Operation, Plan, Topology
from provisioning.models.catalogue import every_open_channel

LABELS = {
    "name": "name",
    "description": "description",
    "topology": "topology",
    "members": "members",
    "shards": "shards",
    "sandboxes": "sandboxes per server",
    "memory_mb": "memory (MB)",
    "cpu_weight": "CPU weight",
    "io_mb_per_second": "disk speed (MB/s)",
    "storage_gb": "included storage (GB)",
    "price": "price",
    "price_per_extra_gb": "price per extra GB",
    "channels": "release channels",
}
RANGES = {
    # A server takes up to 225 MB before it holds anything, and its smallest cache is 256 MB.
    "memory_mb": (512, 4 * 2**20),
    "cpu_weight": (1, 10_000),
    "io_mb_per_second": (0, 100_000),
    "storage_gb": (0.001, 1_000_000),
    "price": (0, 1_000_000),
    "price_per_extra_gb": (0, 10_000),
    "sandboxes": (0, 500),
}
PRICES = ("price", "storage_gb", "price_per_extra_gb")


def entry(typed: str) -> Plan:
    return get_object_or_404(Plan, slug=bare(typed).lower())


def databases_per_plan() -> dict[int | None, int]:
    return dict(plans.counted_databases().values_list("plan").annotate(Count("pk")))


def of_another_size(plan: Plan) -> QuerySet[Database]:
    """Returns the plan's databases that still have its size from before an edit."""
    same = Q(**{f"deployment__{name}": value for name, value in vars(plan.size).items()})
    return Database.objects.live().filter(~same, plan=plan, is_sandbox=False)


@transaction.atomic
def add_plan(actor: User, slug: str, **fields: Any) -> Plan:
    require_operator(actor)
    plan = Plan(slug=bare(slug).lower())
    if not re.fullmatch(r"[a-z0-9][-a-z0-9_]{0,49}", plan.slug):
        raise Refusal("invalid_plan", "A slug is up to 50 letters, digits, - and _.", field="slug")
    _fill(plan, fields)
    try:
        plan.save()
    except IntegrityError:
        raise Conflict(
            "plan_exists", f"A plan with the slug {plan.slug} exists already.", field="slug"
        ) from None
    record_event(plan, "plan.added", f"Added the plan {plan}, at {plan.offer}.", actor, **_terms(plan))
    return plan


@transaction.atomic
def edit_plan(actor: User, slug: str, **fields: Any) -> Plan:
    require_operator(actor)
    plans.lock(to_edit=True)
    plan, before = entry(slug), entry(slug)
    _fill(plan, fields)
    old, new = _terms(before), _terms(plan)
    if not (changed := [name for name in LABELS if old[name] != new[name]]):
        return plan
    _require_safe_for_databases(before, plan)
    plan.save()
    if set(changed) & set(PRICES):
        plan.former_prices.create(until=timezone.now(), **{name: getattr(before, name) for name in PRICES})
        _record_price_change(before, plan)
    summary = "; ".join(f"{LABELS[name]} from {old[name]} to {new[name]}" for name in changed)
    changes = {name: [old[name], new[name]] for name in changed}
    record_event(plan, "plan.edited", f"Changed the plan {plan}: {summary}.", actor, **changes)
    return plan


@transaction.atomic
def delete_plan(actor: User, slug: str) -> Plan:
    require_operator(actor)
    plans.lock(to_edit=True)
    plan = entry(slug)
    if plan.slug == CONVERTED_PLAN:
        raise Conflict("plan_in_use", f"A standalone that becomes a replica set gets the plan {plan}.")
    in_use = Conflict(
        "plan_in_use",
        f"The plan {plan} cannot be deleted: a database has it, once had it, or is set to change to it.",
    )
    if Operation.objects.unfinished().filter(params__plan=plan.slug).exists():
        raise in_use
    try:
        plan.delete()
    except ProtectedError:
        raise in_use from None
    record_event(plan, "plan.deleted", f"Deleted the plan {plan}.", actor)
    return plan


def _fill(plan: Plan, fields: Mapping[str, Any]) -> None:
    had_topology, had_shards = plan.topology, plan.shards
    for name, value in fields.items():
        setattr(plan, name, one_line(value) if name in ("name", "description") else value)
    if not plan.name:
        raise Refusal("invalid_plan", "Give the plan a name.", field="name")
    for name, (lowest, highest) in RANGES.items():
        if not lowest <= getattr(plan, name) <= highest:
            cause = f"The {LABELS[name]} must be from {lowest:,} to {highest:,}."
            raise Refusal("invalid_plan", cause, field=name)
    typed = {bare(channel).lower() for channel in plan.channels}
    if not typed or not typed <= set(every_open_channel()):
        raise Refusal(
            "invalid_plan", f"Allow {listed(every_open_channel(), 'or')}, or both.", field="channels"
        )
    plan.channels = [channel for channel in every_open_channel() if channel in typed]
    if "members" not in fields and plan.topology != had_topology:
        plan.members = [{}] * (1 if plan.topology == Topology.STANDALONE else 3)
    if fields.get("shards") is None:
        plan.shards = (had_shards or 2) if plan.topology == Topology.SHARDED else 0
    _require_layout(plan)
    if plan.is_shared and plan.price_per_extra_gb:
        cause = "A sandbox cannot grow beyond its quota, so the price per extra GB must be 0."
        raise Refusal("invalid_plan", cause, field="price_per_extra_gb")


def _require_layout(plan: Plan) -> None:
    if len(checked_layout(plan.members)) > 1 and plan.topology == Topology.STANDALONE:
        raise Refusal("invalid_layout", "A standalone is one member.", field="members")
    if plan.topology == Topology.SHARDED:
        cluster.require_layout(plan.shards, checked_layout(plan.members))
    elif plan.shards:
        raise Refusal("invalid_layout", "Only a sharded cluster has shards.", field="shards")
    if plan.is_shared and plan.topology == Topology.SHARDED:
        raise Refusal("invalid_layout", "Sandboxes cannot share a sharded cluster.", field="sandboxes")


def _require_safe_for_databases(before: Plan, after: Plan) -> None:
    # Deleted ones too: they can be restored, to their plan.
    on_it = Database.objects.filter(plan=before)
    is_another_kind = (before.topology, before.is_shared) != (after.topology, after.is_shared)
    # A shared plan's topology is only that of its next deployment.
    if (
        is_another_kind
        and not (before.is_shared and after.is_shared)
        and (before.slug == CONVERTED_PLAN or on_it.exists())
    ):
        raise Conflict(
            "plan_in_use",
            "Databases rely on this plan's topology, and on whether it is shared. Add another plan instead.",
            field="topology" if before.topology != after.topology else "sandboxes",
        )
    if before.shards != after.shards and on_it.exists():
        cause = "Existing clusters are charged by this plan's number of shards. Add another plan instead."
        raise Conflict("plan_in_use", cause, field="shards")
    outgrown = on_it.sandboxes().filter(
        stored_bytes__gt=after.storage_gb * GIGABYTE, stored_bytes__lte=before.storage_gb * GIGABYTE
    )
    if count := outgrown.count():
        cause = f"That quota would block inserts in {counted(count, 'sandbox', 'sandboxes')}."
        raise Conflict("plan_in_use", f"{cause} Add another plan instead.", field="storage_gb")


def _terms(plan: Plan) -> dict[str, Any]:
    """Returns the plan's editable fields as JSON values."""
    prices = {name: dollars(getattr(plan, name)) for name in ("price", "price_per_extra_gb")}
    return {name: getattr(plan, name) for name in LABELS} | prices


def _record_price_change(before: Plan, after: Plan) -> None:
    message = f"From now on, the plan {after} is {after.offer}. It was {before.offer}."
    teams = Database.objects.live().filter(plan=after).values_list("team", flat=True).distinct()
    record_events(new_event(Team(pk=pk), "plan.repriced", message, plan=after.slug) for pk in teams)
