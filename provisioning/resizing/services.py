"""Requests a change of plan. The caller has checked the user's role."""

from django.db import transaction

from controlplane.refusals import Conflict
from provisioning.catalogue import plans
from provisioning.models import Database, Deployment, Operation, OperationKind, Plan
from provisioning.resizing import reachability
from provisioning.resizing.workflows import CHANGE_PLAN, ChangePlanParams
from provisioning.runtime import operations, readiness
from provisioning.runtime.operations import Requester
from provisioning.runtime.params import VersionChange


def reachable(database: Database) -> list[Plan]:
    """Returns the plans that the database can change to, smallest first, including its own."""
    ordered = Plan.objects.order_by("memory_mb", "price", "pk")
    return [plan for plan in ordered if not reachability.obstacle(database, plan)]


@transaction.atomic
def change_plan(by: Requester, database: Database, plan: str) -> Operation:
    """Queues a change of plan. The current plan is accepted too, if an operator has changed its size."""
    chosen = plans.resolve(plan)
    deployment = Deployment.locked(database.deployment_id)
    readiness.require_changeable(deployment)
    database = Database.objects.get(pk=database.pk)
    assert database.plan
    if earlier := database.operations.unfinished().filter(kind=OperationKind.CHANGE_PLAN).first():
        raise Conflict("change_in_progress", f"“{earlier}” is changing the plan. Wait for it to finish.")
    reachability.require_possible(database, chosen)
    if chosen != database.plan:
        _require_channels(deployment, chosen)
        title = f"Change {database} from the plan {database.plan} to {chosen}"
    elif chosen.size != deployment.size:
        title = f"Resize {database} to the plan {chosen}"
    else:
        raise Conflict("already_on_plan", f"{database} is on the plan {chosen} already.", field="plan")
    params = ChangePlanParams(chosen.slug, database.plan.slug)
    return operations.enqueue(by, CHANGE_PLAN, database, title, params)


def _require_channels(deployment: Deployment, plan: Plan) -> None:
    coming = deployment.operations.unfinished().filter(kind=OperationKind.CHANGE_VERSION)
    for version in (deployment.version, *(VersionChange.of(change).version for change in coming)):
        plans.require_channel(plan, version, field="plan")
