"""Heroku's change of plan: a resize, or a standalone's conversion."""

from dataclasses import replace
from uuid import UUID

from django.db import transaction
from msgspec import structs

from controlplane.accounts.events import record_event
from controlplane.refusals import Conflict
from fleet.heroku import config, resources, triggers
from fleet.heroku.resources import HEROKU
from provisioning.catalogue import plans
from provisioning.membership import services as membership
from provisioning.models import Database, DeploymentState, Operation, OperationKind, Plan, Topology
from provisioning.resizing import services as resizing
from provisioning.resizing.reachability import obstacle
from provisioning.runtime.params import PlanChange

PLAN_KINDS = (OperationKind.CHANGE_PLAN, OperationKind.CONVERT)


def change_plan(pk: UUID, typed: str) -> str:
    """Starts a plan change and returns the customer's message.

    It is not one transaction, since a conversion asks the server first.
    """
    database_id, plan = resources.find(pk).database_id, plans.resolve(typed)
    assert database_id
    try:
        _start_change(database_id, plan)
    except Conflict:
        # A twin of this call may have got there first.
        if _destination(database_id)[0] != plan.slug:
            raise
    _record_billed_plan(pk, plan)
    database = Database.objects.get(pk=database_id)
    if database.plan == plan:
        return f"{database} is on the plan {plan.slug}."
    if database.deployment.topology != plan.topology:
        return f"{database} is becoming a replica set. It restarts briefly, and {config.URI} changes."
    return f"{database} is being resized to the plan {plan.slug}, without downtime."


def _destination(database_id: UUID) -> tuple[str, bool]:
    """Returns the plan that the database will be on, and whether that change is unfinished."""
    # Read before the database: a change that ends in between is then seen in one or the other.
    changes = Operation.objects.unfinished().filter(database=database_id, kind__in=PLAN_KINDS)
    if change := changes.order_by("created_at").last():
        return PlanChange.of(change).plan, True
    return Database.objects.values_list("plan__slug", flat=True).get(pk=database_id), False


def _start_change(database_id: UUID, plan: Plan) -> None:
    slug, is_on_the_way = _destination(database_id)
    if slug == plan.slug:
        return
    database = Database.objects.get(pk=database_id)
    if is_on_the_way or database.state == DeploymentState.CREATING:
        action = f"changing to the plan {slug}" if is_on_the_way else "being created"
        raise Conflict("change_in_progress", f"{database} is still {action}. Try again in a few minutes.")
    deployment = database.deployment
    grows = (deployment.topology, plan.topology) == (Topology.STANDALONE, Topology.REPLICA_SET)
    if grows and not (database.is_sandbox or plan.is_shared):
        plans.require_channel(plan, deployment.version, field="plan")
        conversion = membership.conversion(deployment, plan.members)
        membership.request(
            HEROKU, replace(conversion, params=structs.replace(conversion.params, plan=plan.slug))
        )
    elif obstacle(database, plan):
        # The obstacle's own advice is to clone, which an add-on's customer cannot.
        raise Conflict(
            "plan_not_reachable",
            f"{database} cannot change from the plan {slug} to {plan.slug} in place, because the plans have "
            f"different servers. Create another add-on on {plan.slug}, and copy the data to it with "
            "mongodump.",
        )
    else:
        resizing.change_plan(HEROKU, database, plan.slug)


@transaction.atomic
def _record_billed_plan(pk: UUID, plan: Plan) -> None:
    resource = resources.locked(pk)
    if resource.plan != plan.slug:
        message = f"Heroku changed {resource} from the plan {resource.plan} to {plan.slug}."
        record_event(resource, "heroku.plan_changed", message)
        resource.plan = plan.slug
        resource.save(update_fields=["plan"])
        triggers.nudge([pk])
