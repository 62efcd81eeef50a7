"""What operators see of hosts: their load, their members, and how far a drain has got."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, F, Q, QuerySet, Sum

from provisioning.domain.cluster import ROUTERS
from provisioning.domain.placement import is_loopback
from provisioning.hosts import drains
from provisioning.membership.params import MoveParams
from provisioning.models import (
    PAUSE_STATES,
    Database,
    DeploymentState,
    Host,
    Member,
    Operation,
    OperationKind,
    OperationState,
    Topology,
)
from provisioning.models.operations import UNFINISHED
from provisioning.runtime import placement


@dataclass(frozen=True)
class Progress:
    moved: int
    moving: int
    waiting: int
    staying: int

    @property
    def total(self) -> int:
        return self.moved + self.moving + self.waiting + self.staying


@dataclass(frozen=True)
class Resident:
    member: Member
    database: Database
    # While the host drains: moving, waiting, failed or staying.
    drain_state: str = ""
    detail: str = ""
    operation: UUID | None = None


def with_load(hosts: Sequence[Host]) -> Sequence[Host]:
    """Sets `member_count` and `used_mb` on each host, in one query."""
    memory = Sum("deployment__memory_mb", filter=~Q(deployment__state=DeploymentState.FAILED), default=0)
    by_host = Member.objects.filter(host__in=hosts).order_by().values_list("host")
    rows = by_host.annotate(count=Count("pk"), memory=memory)
    loads = {host: load for host, *load in rows}
    for host in hosts:
        host.member_count, host.used_mb = loads.get(host.pk, (0, 0))  # type: ignore[attr-defined]
    return hosts


def progress(host: Host) -> Progress | None:
    if not host.draining_since:
        return None
    moves = drains.moves_off(host)
    moving = moves.unfinished().count()
    moved = moves.filter(state=OperationState.SUCCEEDED, finished_at__gte=host.draining_since).count()
    movable = host.members.filter(drains.MOVABLE).exclude(deployment__state__in=PAUSE_STATES).count()
    return Progress(moved, moving, max(0, movable - moving), host.members.count() - movable)


def members_of(host: Host) -> QuerySet[Member]:
    return host.members.select_related("deployment").defer("deployment__key").order_by("address", "pk")


def residents(host: Host, members: Sequence[Member]) -> list[Resident]:
    deployments = [member.deployment_id for member in members]
    own = Database.objects.filter(deployment__in=deployments, is_sandbox=False).select_related("team")
    databases = {database.deployment_id: database for database in own}
    if not host.draining_since:
        return [Resident(member, databases[member.deployment_id]) for member in members]
    notable = Operation.objects.on_members().filter(
        drains.has_lately_failed(host) | Q(state__in=UNFINISHED), deployment__in=deployments
    )
    # The last one wins: the oldest that is unfinished.
    ordered = notable.defer("secret").order_by(F("finished_at").asc(nulls_last=True), "-created_at")
    operations = {operation.deployment_id: operation for operation in ordered}
    room_mb = placement.largest_room_mb()
    return [
        _in_drain(
            host, member, databases[member.deployment_id], operations.get(member.deployment_id), room_mb
        )
        for member in members
    ]


def _in_drain(
    host: Host, member: Member, database: Database, operation: Operation | None, room_mb: int
) -> Resident:
    if cause := _why_staying(host, member, database):
        return Resident(member, database, "staying", cause)
    if not operation:
        return Resident(member, database, "waiting", _why_waiting(host, member, room_mb))
    if operation.is_finished:
        detail = f"{operation.reason} It is tried again within an hour."
        return Resident(member, database, "failed", detail, operation.pk)
    if operation.kind == OperationKind.MOVE_MEMBER and MoveParams.of(operation).number == member.number:
        return Resident(member, database, "moving", operation.reason, operation.pk)
    return Resident(member, database, "waiting", f"Waiting for “{operation.title}”.", operation.pk)


def _why_staying(host: Host, member: Member, database: Database) -> str:
    deployment = member.deployment
    if database.is_scratch:
        return "A rehearsal's copy, which is deleted when the rehearsal ends."
    if deployment.state in (DeploymentState.FAILED, DeploymentState.DELETING):
        return "It is out of service, and is removed when its database is deleted."
    if deployment.state in PAUSE_STATES:
        return "Its database is paused, and no member moves until it is resumed."
    if member.part == ROUTERS and not (host.written_off_at or is_loopback(member.address)):
        return (
            "Connection strings name this router, so applications would not find it after a move. Once the "
            "other members have moved, stop the host and decommission it: that replaces the router, and "
            "changes the connection string."
        )
    if deployment.topology != Topology.STANDALONE and not is_loopback(member.address):
        return ""
    if host.written_off_at and deployment.is_shared:
        return "Recover its sandboxes from a backup, then delete it without a final backup."
    if host.written_off_at:
        return "No other member has its data. Restore a backup, then delete it without a final backup."
    if deployment.is_shared and is_loopback(member.address):
        return "It gets no new sandboxes. Have the teams clone and delete theirs, then delete it."
    if deployment.is_shared:
        return (
            "Convert it to a replica set while the host is not draining, and give the teams time to take "
            "their new connection strings. The old strings stop working when the member moves."
        )
    if is_loopback(member.address):
        return "It listens only on 127.0.0.1. Clone it, switch the application over, and delete it."
    return (
        "An application would not find a standalone after a move. Convert it to a replica set and give the "
        "application the new connection string. The member is then moved."
    )


def _why_waiting(host: Host, member: Member, room_mb: int) -> str:
    if host.is_away and not host.written_off_at:
        return "The host is unreachable. Bring it back, or decommission it."
    if member.deployment.memory_mb > room_mb:
        return f"No other host has room for {member.deployment.memory_mb:,} MB."
    return "It is waiting for its turn."
