"""Shared deployments: which have room for a sandbox, and who may do what to them."""

import secrets
from typing import Any
from uuid import UUID

from django.db.models import (
    CharField,
    Count,
    DateTimeField,
    Exists,
    F,
    IntegerField,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
)
from django.db.models.functions import Coalesce

from controlplane.accounts import access
from controlplane.accounts.models import Team, User
from controlplane.prepared import prepared
from controlplane.refusals import Conflict
from provisioning.domain.limits import CROWDED_SHARE
from provisioning.domain.observation import MemberRole
from provisioning.domain.placement import LOOPBACK_PREFIX
from provisioning.domain.sandboxes import VERSION_IS_THE_OPERATORS
from provisioning.domain.text import counted
from provisioning.models import Database, Deployment, DeploymentState, Member, Operation, OperationKind, Plan
from provisioning.models.databases import DatabaseQuerySet
from provisioning.models.hosts import silent_before
from provisioning.runtime import placement

# Fixed, so that two requests cannot make two teams.
TEAM_ID = UUID("5a4db0c5-0000-4000-8000-000000000001")


def team() -> Team:
    """Returns the team that owns shared deployments. Nobody belongs to it, so only operators see them."""
    return Team.objects.get_or_create(pk=TEAM_ID, defaults={"name": "Shared deployments"})[0]


def new_name() -> str:
    return f"shared-{secrets.token_hex(4)}"


def own_databases(rows: DatabaseQuerySet | None = None) -> QuerySet[Database]:
    """Returns shared deployments' own databases, with their sandboxes' count (`held`) and `held_bytes`."""
    held = Database.objects.sandboxes().filter(deployment=OuterRef("deployment")).values("deployment")
    return (
        (Database.objects if rows is None else rows)
        .live()
        .filter(deployment__is_shared=True, is_sandbox=False)
        .annotate(
            held=Coalesce(Subquery(held.annotate(number=Count("pk")).values("number")), 0),
            held_bytes=Coalesce(Subquery(held.annotate(size=Sum("stored_bytes")).values("size")), 0),
        )
    )


def lock_plan(plan: Plan) -> None:
    """Locks a plan until the transaction ends, so nobody else places a sandbox or closes a deployment."""
    list(Plan.objects.select_for_update(no_key=True).filter(pk=plan.pk))


def free_places(plan: Plan, version: str) -> dict[UUID, int]:
    """Returns the free places by deployment, in the order in which to fill them. Call `lock_plan` first."""
    counts = _sandboxes_held(plan.pk, version, silent_before())
    return {pk: plan.sandboxes - held for pk, held in counts if held < plan.sandboxes}


@prepared(IntegerField(), CharField(), DateTimeField())
def _sandboxes_held(plan: Any, version: Any, silent_before: Any) -> QuerySet[Database, tuple[UUID, int]]:
    """Counts the sandboxes of each deployment that can take another, if it has room."""
    # Skip a deployment that is changing its version, or taking over a lost deployment's sandboxes.
    taken = Q(kind=OperationKind.CHANGE_VERSION) | Q(params__has_key="recovers")
    unfinished = Operation.objects.unfinished().filter(taken, database=OuterRef("pk"))
    is_out = Q(should_run=False) | Q(role=MemberRole.DOWN, planned_restart_at=None)
    is_crowded = Q(file_limit__gt=0, files__gte=F("file_limit") * CROWDED_SHARE)
    members = Member.objects.filter(deployment=OuterRef("deployment"))
    is_up = ~Exists(members.filter(is_out)) | Exists(members.filter(role=MemberRole.PRIMARY, should_run=True))
    serves = Q(is_up, ~Exists(members.filter(is_crowded)), deployment__state=DeploymentState.READY)
    # A member created before its host had an address still listens only on 127.0.0.1.
    reachable = members.filter(~placement.ON_LOOPBACK | Q(host__address__startswith=LOOPBACK_PREFIX))
    rows = own_databases().filter(
        serves | Q(deployment__state=DeploymentState.CREATING),
        ~Exists(unfinished),
        Exists(reachable.filter(host__in=placement.open_hosts(silent_before))),
        plan=plan,
        deployment__version=version,
    )
    return rows.order_by("created_at").values_list("deployment", "held")  # type: ignore[misc]


def visible_deployments(user: User, rows: QuerySet[Deployment]) -> QuerySet[Deployment]:
    """Returns the user's own deployments, and the shared ones that hold a sandbox of the user's."""
    if user.is_operator:
        return rows
    held = access.visible_to(user, Database.objects.sandboxes()).values("deployment")
    return access.visible_to(user, rows) | rows.filter(pk__in=held)


def require_may_change(user: User | None, deployment: Deployment) -> None:
    if deployment.is_shared and user and not user.is_operator:
        raise Conflict("shared_deployment", VERSION_IS_THE_OPERATORS)


def require_one_owner(source: Database) -> None:
    """Refuses to restore, clone or download a shared deployment, which holds many teams' data."""
    if source.holds_sandboxes:
        raise Conflict(
            "shared_deployment",
            "A shared deployment holds the data of many teams, so it is not restored, cloned or downloaded. "
            "Do that with one sandbox, or recover the deployment if its server is lost.",
        )


def require_empty(database: Database) -> None:
    """Refuses to delete a shared deployment that holds sandboxes. Call it in the delete's transaction."""
    assert database.plan
    lock_plan(database.plan)
    if held := database.deployment.databases.sandboxes().count():
        cause = f"This shared deployment holds {counted(held, 'sandbox', 'sandboxes')}."
        raise Conflict("holds_sandboxes", f"{cause} It can be deleted once it holds none.")
