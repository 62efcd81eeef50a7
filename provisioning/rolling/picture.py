"""The picture of a change: each member's role and version, and whether it has had its turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import msgspec

from provisioning.domain import cluster
from provisioning.domain.observation import MemberRole
from provisioning.engine.memory import Memory
from provisioning.models import (
    Deployment,
    Member,
    Operation,
    OperationKind,
    OperationState,
    StepState,
    TimelineEntry,
)
from provisioning.rolling.state import RollState

KINDS = (
    OperationKind.CHANGE_VERSION,
    OperationKind.RESTART,
    OperationKind.STEP_DOWN,
    OperationKind.CHANGE_TLS,
)
# By the name of the timeline's entry about the member.
DOING = {"restart": "In progress", "step_down": "Stepping down"}
COPY_DOING = {"create": "Starting", "copy": "Copying", "follow": "Following changes"}


class Turn(StrEnum):
    WAITING = "waiting"
    WORKING = "working"
    DONE = "done"
    UNTOUCHED = "untouched"


@dataclass(frozen=True)
class Tile:
    member: Member
    role: str
    turn: Turn
    label: str
    # The versions that it goes through, and for a change of TLS the modes.
    versions: Sequence[str]
    modes: Sequence[str] = ()


@dataclass(frozen=True)
class Group:
    title: str
    tiles: list[Tile]


def picture(operation: Operation, deployment: Deployment, steps: Sequence[TimelineEntry]) -> list[Group]:
    """Returns the members by part. Empty for other kinds, and once the members no longer show this change."""
    if operation.kind not in KINDS or (operation.is_finished and not _is_latest_success(operation)):
        return []
    running = [step for step in steps if step.state == StepState.RUNNING]
    if operation.is_by_copy:
        return _by_copy(operation, deployment, steps)
    frames = Memory.of(operation).frames
    state = msgspec.convert(frames[0].tasks[0].state, RollState) if frames else RollState()
    tiles = [_tile(operation, deployment, state, member, running) for member in deployment.members.all()]
    if operation.kind == OperationKind.STEP_DOWN:
        leaving = state.vacate or next((step.member for step in steps if step.name == "step_down"), "")
        tiles = [tile if tile.member.address == leaving else _untouched(tile.member, "") for tile in tiles]
    return [
        Group(
            cluster.title_of(part).removeprefix("the ") if part else "",
            [t for t in tiles if t.member.part == part],
        )
        for part in cluster.in_order(deployment.parts, state.descends) or [""]
    ]


def _is_latest_success(operation: Operation) -> bool:
    later = Operation.objects.on_members().filter(
        deployment=operation.deployment_id, started_at__gt=operation.started_at or operation.created_at
    )
    is_success = operation.state == OperationState.SUCCEEDED
    return is_success and not later.exclude(kind=OperationKind.BACKUP).exists()


def _role(member: Member) -> str:
    return "restarting" if member.planned_restart_at else member.role


def _untouched(member: Member, label: str) -> Tile:
    return Tile(member, _role(member), Turn.UNTOUCHED, label, [member.version or member.wanted_version])


def _tile(
    operation: Operation,
    deployment: Deployment,
    state: RollState,
    member: Member,
    running: Sequence[TimelineEntry],
) -> Tile:
    params, versions, modes = operation.params, [member.version, member.wanted_version], []
    if operation.kind == OperationKind.CHANGE_VERSION:
        hops = [hop.version for hop in state.hops]
        versions = [params["from"], deployment.version, *hops, params["version"]]
    elif operation.kind == OperationKind.CHANGE_TLS:
        modes = [params["from"], deployment.tls, *(hop.tls for hop in state.hops if hop.tls), params["tls"]]
    if state.turned:
        versions = [*(hop.version for hop in state.hops[:1]), deployment.version]
        modes = [*(hop.tls for hop in state.hops[:1] if hop.tls), deployment.tls] if modes else []
    doing = next((DOING[s.name] for s in running if s.member == member.address and s.name in DOING), "")
    if doing or member.planned_restart_at:
        turn, label = Turn.WORKING, doing or DOING["restart"]
    elif not _has_arrived(operation, deployment, state, member):
        turn, label = Turn.WAITING, "Waiting to roll back" if state.turned else "Waiting"
    elif not state.turned:
        turn, label = Turn.DONE, "Done"
    elif member.address in state.member_seconds:
        turn, label = Turn.DONE, "Rolled back"
    else:
        return _untouched(member, "Not changed")
    if member.version not in versions:
        versions.insert(0, member.version)
    return Tile(member, _role(member), turn, label, _distinct(versions), _distinct(modes))


def _distinct(values: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, values)))


def _has_arrived(operation: Operation, deployment: Deployment, state: RollState, member: Member) -> bool:
    if state.turned:
        return deployment.spec.is_met_by(member.spec.stamp)
    if operation.is_finished or not state.hops:
        return operation.is_finished
    if operation.kind == OperationKind.STEP_DOWN:
        return member.role != MemberRole.PRIMARY
    last = state.hops[-1]
    has_spec = (member.wanted_version, member.wanted_tls) == (last.version, last.tls or member.wanted_tls)
    return has_spec and member.generation >= state.generation


def _by_copy(operation: Operation, deployment: Deployment, steps: Sequence[TimelineEntry]) -> list[Group]:
    """Shows the database's members and the copy's, until the copy's files have taken their place."""
    old, new = operation.params["from"], operation.params["version"]

    def tile(member: Member) -> Tile:
        if member.planned_restart_at:
            role = "restarting" if member.role == MemberRole.DOWN else member.role
            return Tile(member, role, Turn.WORKING, "Switching over", [old, new])
        if member.wanted_version == new:
            return Tile(member, member.role, Turn.DONE, "Done", [old, new])
        return Tile(member, member.role, Turn.WAITING, "Serving", [old, new])

    tiles = [tile(member) for member in deployment.members.all()]
    groups = [Group("Your database", tiles)]
    making = operation.children.filter(kind=OperationKind.CREATE).values("deployment")
    has_switched = all(each.member.version == new for each in tiles)
    if not has_switched and (copies := list(Member.objects.filter(deployment__in=making))):
        name = next((step.name for step in reversed(steps) if step.name not in ("wait", "canary")), "")
        label = "Being deleted" if name == "remove" else COPY_DOING.get(name, "Preparing to take over")
        groups.append(Group(f"The copy, on {new}", [_of_copy(member, label) for member in copies]))
    return groups


def _of_copy(member: Member, label: str) -> Tile:
    role = "starting" if not member.version else member.role if member.should_run else "stopped"
    return Tile(member, role, Turn.WORKING, label, [member.wanted_version])
