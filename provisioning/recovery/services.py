"""Finds the deployments that have lost their files, and starts their recoveries."""

from collections.abc import Iterator

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from controlplane.refusals import Refusal
from provisioning.domain import cluster
from provisioning.domain.observation import MemberRole
from provisioning.engine import queue
from provisioning.models import (
    PAUSE_STATES,
    Database,
    Deployment,
    DeploymentState,
    Host,
    Member,
    Operation,
    OperationKind,
    OperationState,
)
from provisioning.recovery import places
from provisioning.recovery.workflows import RECOVER, RecoverParams
from provisioning.runtime import members

LOST = Q(should_run=False) | Q(host__written_off_at__isnull=False)


def mark_emptied_members() -> None:
    """Keeps this host's members without files from being started empty. Call it while `up` is stopped."""
    here = Member.objects.filter(host=settings.HOST_ID, should_run=True, planned_restart_at=None)
    for member in here.filter(deployment__state__in=(DeploymentState.READY, *PAUSE_STATES)).exclude(
        part=cluster.ROUTERS
    ):
        if not ((mongod := members.mongod_of(member)).has_files or mongod.process):
            Member.objects.filter(pk=member.pk).update(should_run=False, role=MemberRole.DOWN)


def take_address(address: str | None) -> None:
    """Gives the control plane's host a new address, if this machine lacks the one that it had."""
    host = Host.objects.get(pk=settings.HOST_ID)
    if places.can_listen_on(host.address):
        return
    if not address:
        raise Refusal(
            "address_required",
            f"The lost machine had the address {host.address}, which this one lacks. Give this machine that "
            "address to keep the connection strings, or add --address with its own address. Then run this "
            "again.",
        )
    Host.objects.filter(pk=host.pk).update(address=address)


def awaited_hosts() -> QuerySet[Host]:
    """Returns the hosts of which it is not known yet whether they have their members' files."""
    unheard = Host.objects.awaiting_inventory() | Host.objects.away().filter(written_off_at=None)
    return unheard.filter(Exists(Member.objects.filter(host=OuterRef("pk"))))


def damaged() -> QuerySet[Database]:
    """Returns the databases that have lost a member, or whose last recovery did not succeed."""
    recoveries = Operation.objects.filter(deployment=OuterRef("deployment"), kind=OperationKind.RECOVER)
    # Its sandboxes have been given to another shared deployment.
    replaced = Operation.objects.filter(params__has_key="recovers", state=OperationState.SUCCEEDED)
    own = Database.objects.ready().filter(is_sandbox=False, deployment__managed=True)
    own = own.exclude(
        ~Exists(Database.objects.sandboxes().filter(deployment=OuterRef("deployment"))),
        deployment__in=[operation.params["recovers"] for operation in replaced],
    )
    own = own.annotate(last_recovery=Subquery(recoveries.order_by("-created_at").values("state")[:1]))
    has_lost = Exists(Member.objects.filter(LOST, deployment=OuterRef("deployment")))
    # A failed one that has started members has left them to be finished.
    is_unfinished = Q(last_recovery__in=(OperationState.FAILED, OperationState.CANCELLED))
    return own.filter(has_lost | is_unfinished).select_related("deployment").order_by("created_at")


def _has_begun(database: Database) -> bool:
    """Returns whether a recovery has given the members files or started them, and none has finished since."""
    recoveries = database.operations.filter(kind=OperationKind.RECOVER)
    if last := recoveries.filter(state=OperationState.SUCCEEDED).order_by("created_at").last():
        recoveries = recoveries.filter(created_at__gt=last.created_at)
    return recoveries.filter(steps__name__in=("seed", "start")).exists()


def _sets(deployment: Deployment) -> Iterator[list[Member]]:
    rows = list(deployment.members.all())
    for part in {member.part for member in rows} - {cluster.ROUTERS}:
        yield [member for member in rows if member.part == part]


def lost_members(database: Database) -> list[Member]:
    return list(database.deployment.members.filter(LOST))


def can_serve(database: Database) -> bool:
    """Returns whether the members that are left can elect a primary by themselves."""
    lost = lost_members(database)

    def can_elect(rows: list[Member]) -> bool:
        left = [member.conf for member in rows if member not in lost]
        has_majority = 2 * sum(conf.votes for conf in left) > sum(member.conf.votes for member in rows)
        return has_majority and any(conf.electable for conf in left)

    return all(map(can_elect, _sets(database.deployment))) and not _has_begun(database)


@transaction.atomic
def recover(database: Database) -> Operation:
    """Returns the deployment's recovery: the one under way, or a new one in place of its other work."""
    deployment = Deployment.locked(database.deployment_id)
    unfinished = Operation.objects.unfinished().on_members().holding(deployment.pk)
    others = list(unfinished.select_for_update(no_key=True))
    if earlier := next((each for each in others if each.kind == OperationKind.RECOVER), None):
        return earlier
    for operation in others:
        queue.abort(operation, "Its members have lost their files, and are being recovered.")
    return queue.add(RECOVER, database, f"Recover {database}", RecoverParams(_has_begun(database)))
