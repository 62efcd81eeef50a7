"""Checks and plans a membership change, both when it is requested and when its operation starts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from pymongo.errors import PyMongoError

from controlplane.refusals import Conflict, NotFound, Refusal
from provisioning.domain import cluster
from provisioning.domain.checks import Check, Result
from provisioning.domain.layout import MemberConfig, checked_layout
from provisioning.domain.observation import Observation
from provisioning.drivers import footprint
from provisioning.engine.steps import Task
from provisioning.engine.workflows import Params
from provisioning.membership import plans
from provisioning.membership.params import (
    AddParams,
    ChangeParams,
    ConvertParams,
    MemberParams,
    MoveParams,
    RemoveParams,
    ResizeParams,
    ResyncParams,
)
from provisioning.membership.rules import checks as shape_checks
from provisioning.membership.rules.checks import Disk
from provisioning.membership.rules.reconfig import may_overlap, must_resync_in_place, must_step_down
from provisioning.models import Deployment, Host, Member, Topology
from provisioning.rolling.plans import require_one_version
from provisioning.runtime import members, placement


@dataclass(frozen=True)
class CheckedPlan:
    checks: list[Check]
    tasks: list[Task]


def plan(deployment: Deployment, params: Params, seen: Observation) -> CheckedPlan:
    if isinstance(params, ConvertParams):
        return _convert(deployment, seen, checked_layout(params.members))
    if deployment.topology == Topology.STANDALONE:
        cause = "A standalone has no other members and no oplog. Convert it to a replica set first."
        raise Refusal("not_a_replica_set", cause)
    match params:
        case AddParams():
            conf = MemberConfig.from_mongo(params.config)
            targets, placed = _check_placement(deployment, [conf])
            found = shape_checks.adding(seen, conf, _disk(deployment, seen, targets))
            return CheckedPlan([*found, *placed], plans.add_plan(_free_number(deployment), conf))
        case MoveParams():
            return _move(deployment, seen, member_numbered(deployment, params.number))
        case ResizeParams():
            return _resize(deployment, seen, params.size_mb)
    assert isinstance(params, MemberParams)
    return _plan_for_member(deployment, params, seen)


def member_params(member: Member) -> dict[str, Any]:
    """Returns the `MemberParams` fields that identify the member."""
    return {"number": member.number, "address": member.address, "part": member.part}


def member_numbered(deployment: Deployment, number: int) -> Member:
    by_number = {member.number: member for member in deployment.members.all()}
    if number not in by_number:
        numbers = ", ".join(map(str, by_number))
        raise NotFound("not_found", f"There is no member with that number. The members are: {numbers}.")
    return by_number[number]


def _convert(deployment: Deployment, seen: Observation, confs: list[MemberConfig]) -> CheckedPlan:
    if deployment.topology != Topology.STANDALONE:
        raise Conflict("already_a_replica_set", "The database is a replica set already.")
    require_one_version(deployment, seen)
    # The present server stays primary, since the old connection string knows no other.
    confs.sort(key=lambda conf: (-conf.priority, conf.arbiter))
    targets, placed = _check_placement(deployment, confs[1:])
    found = [*shape_checks.converting(seen, confs, _disk(deployment, seen, targets)), *placed]
    return CheckedPlan(
        found, plans.convert_plan(deployment.members.get().number, confs, _free_number(deployment))
    )


def _move(deployment: Deployment, seen: Observation, member: Member) -> CheckedPlan:
    view = seen[member.address]
    placed = (
        _check_placement(deployment, [view.conf], member.number, member.part)[1] if view.is_in_config else []
    )
    if seen.is_routers:
        return CheckedPlan(placed, plans.replace_router(member.number, _free_number(deployment)))
    if view.leads:
        require_one_version(deployment, seen)
    found = [*shape_checks.moving(seen, view.address), *placed]
    tasks = plans.move_plan(member.number, view, _free_number(deployment), may_overlap(seen, view))
    return CheckedPlan(found, tasks)


def _check_placement(
    deployment: Deployment, confs: Sequence[MemberConfig], leaving: int | None = None, part: str = ""
) -> tuple[list[Host], list[Check]]:
    """Returns the hosts that new members would get now, and any placement warning or failure."""
    try:
        targets = placement.hosts_for_added_members(deployment, confs, leaving, part=part)
    except Conflict as refusal:
        return [], [Check("placement", Result.FAILED, str(refusal))]
    staying = [member.host_id for member in deployment.members.filter(part=part) if member.number != leaving]
    if len({*staying, *(host.pk for host in targets)}) == len(staying) + len(targets) or not (
        Host.objects.filter(is_agent=True).exists()
    ):
        return targets, []
    detail = "Several members will share a host, since no other host has room. They would fail together."
    return targets, [Check("placement", Result.WARNING, detail)]


def _plan_for_member(deployment: Deployment, params: MemberParams, seen: Observation) -> CheckedPlan:
    member = member_numbered(deployment, params.number)
    if member.part:
        _require_offered_in_cluster(member, params)
    view = seen[member.address]
    if isinstance(params, ResyncParams):
        return CheckedPlan(
            shape_checks.resyncing(seen, view.address),
            plans.resync_plan(member.number, view.conf, must_resync_in_place(seen, view)),
        )
    wanted = view.conf.changed(params.config) if isinstance(params, ChangeParams) else None
    if must_step_down(view, wanted):
        # The stepdown runs as a roll, which would also restart a member on another version or options.
        require_one_version(deployment, seen)
    if wanted:
        found = shape_checks.changing(seen, view.address, wanted)
        return CheckedPlan(found, plans.change_plan(member.number, view.conf, wanted))
    return CheckedPlan(shape_checks.removing(seen, view.address), plans.remove_plan(member.number, view))


def _require_offered_in_cluster(member: Member, params: MemberParams) -> None:
    """Refuses member changes that clusters do not support. Only a failed move's leftover is removable."""
    if member.part == cluster.ROUTERS:
        raise cluster.not_offered("router")
    if isinstance(params, ChangeParams) and params.config.get("secondaryDelaySecs"):
        raise cluster.not_offered("delay", "secondaryDelaySecs")
    own, plan = member.deployment.addresses(member.part), member.deployment.database.plan
    if isinstance(params, RemoveParams) and plan and len(own) <= len(plan.members):
        raise cluster.not_offered("removal")


def _resize(deployment: Deployment, seen: Observation, size_mb: int) -> CheckedPlan:
    configured = deployment.members.exclude(part=cluster.ROUTERS).select_related("host")
    holders = [member for member in configured if not member.conf.arbiter]
    # A cluster's oplogs are all of one size, so one shard's disk and oplog stand for the others.
    disk = _disk(deployment, seen.parts.get(cluster.shard_name(0), seen), [m.host for m in holders])
    found = shape_checks.resizing(seen, size_mb, disk)
    if not disk.footprint:
        found.append(
            Check("disk", Result.FAILED, "The primary did not say how much disk space is free. Try again.")
        )
    return CheckedPlan(found, plans.resize_plan([member.number for member in holders]))


def _free_number(deployment: Deployment) -> int:
    return max(deployment.highest_removed_number, *deployment.members.values_list("number", flat=True)) + 1


def _disk(deployment: Deployment, seen: Observation, targets: Sequence[Host | None]) -> Disk:
    """Measures the primary's disk. `targets` has the host of each member that needs room."""
    measured, elsewhere = None, 0
    if seen.primary:
        own = deployment.members.get(address=seen.primary.address).host
        elsewhere = sum(target != own for target in targets)
        with suppress(PyMongoError):
            endpoint = members.endpoint(deployment, seen.primary.address)
            measured = footprint.measure(endpoint, deployment.topology != Topology.STANDALONE)
    return Disk(measured, settings.MIN_FREE_DISK_MB, elsewhere)
