"""Starts the moves that empty a draining host. Members of replica sets can move, also in a cluster."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from provisioning.domain.cluster import ROUTERS
from provisioning.engine import queue
from provisioning.membership.params import MoveParams
from provisioning.membership.preflight import member_params
from provisioning.membership.workflows import MOVE_MEMBER
from provisioning.models import (
    Deployment,
    DeploymentState,
    Host,
    Member,
    Operation,
    OperationKind,
    OperationState,
    Topology,
)
from provisioning.models.operations import UNFINISHED, OperationQuerySet
from provisioning.runtime import placement

# For each host. Every move copies a whole database.
AT_ONCE = 2
RETRY = timedelta(hours=1)
MOVABLE = (
    ~placement.ON_LOOPBACK
    & ~Q(deployment__topology=Topology.STANDALONE)
    & Q(deployment__databases__is_scratch=False)
    # Applications would not follow a router, so one is replaced only once it is lost to them anyway.
    & (~Q(part=ROUTERS) | Q(host__written_off_at__isnull=False))
)


def moves_off(host: Host) -> OperationQuerySet:
    return Operation.objects.filter(kind=OperationKind.MOVE_MEMBER, params__host=host.pk)


def has_lately_failed(host: Host) -> Q:
    """Returns a filter for the moves off this host that failed too recently to be retried."""
    since = max(host.draining_since or timezone.now(), timezone.now() - RETRY)
    is_recent = Q(kind=OperationKind.MOVE_MEMBER, params__host=host.pk, finished_at__gte=since)
    return is_recent & ~Q(state=OperationState.SUCCEEDED)


def advance() -> None:
    draining = Host.objects.filter(Exists(Member.objects.filter(host=OuterRef("pk"))))
    for host in draining.exclude(draining_since=None):
        # A move would end up waiting for a silent host to remove the old member.
        if host.written_off_at or not host.is_away:
            _advance(host)


def _advance(host: Host) -> None:
    if (free := AT_ONCE - moves_off(host).unfinished().count()) <= 0:
        return
    same = Operation.objects.on_members().filter(deployment=OuterRef("deployment"))
    due = host.members.filter(
        MOVABLE,
        ~Exists(same.filter(Q(state__in=UNFINISHED) | has_lately_failed(host))),
        deployment__state=DeploymentState.READY,
        deployment__memory_mb__lte=placement.largest_room_mb(),
    )
    started: set[UUID] = set()
    # A primary moves last, so that it steps down once, and not for a member that is about to move too.
    for member in sorted(due, key=lambda member: member.role == "primary"):
        if len(started) < free and member.deployment_id not in started and _start(member):
            started.add(member.deployment_id)


@transaction.atomic
def _start(member: Member) -> bool:
    deployment = Deployment.locked(member.deployment_id)
    ahead = Operation.objects.unfinished().on_members().filter(deployment=deployment)
    if deployment.state != DeploymentState.READY or ahead.exists():
        return False
    # Rounds can overlap, with one another and with the end of the drain.
    placement.lock()
    host = Host.objects.filter(members=member).exclude(draining_since=None).first()
    if not host or moves_off(host).unfinished().count() >= AT_ONCE:
        return False
    queue_move(member)
    return True


@transaction.atomic
def queue_move(member: Member) -> None:
    database, params = member.deployment.database, MoveParams(str(member.host_id), **member_params(member))
    title = f"Move {member} of {database} to another host"
    queue.add(MOVE_MEMBER, database, title, params)
