"""Badges that show the state of a database, member, operation or check."""

from django import template
from django.utils.html import format_html

from provisioning.databases.health import health_of
from provisioning.domain.checks import Result
from provisioning.domain.observation import MemberRole
from provisioning.engine.memory import Memory
from provisioning.models import Database, Deployment, DeploymentState, Member, Operation, OperationKind
from provisioning.models import OperationState as State
from provisioning.rolling.workflows import ROLLS
from provisioning.web.frame import unfinished

register = template.Library()
register.filter(unfinished)

DOING: dict[str, str] = {
    OperationKind.CHANGE_VERSION: "Changing version",
    OperationKind.FINALIZE_VERSION: "Finalizing",
    OperationKind.RESTART: "Restarting",
    OperationKind.CHANGE_TLS: "Changing TLS",
    OperationKind.PAUSE: "Pausing",
    OperationKind.STEP_DOWN: "Stepping down",
    OperationKind.BACKUP: "Backing up",
    OperationKind.CONVERT: "Converting",
    OperationKind.ADD_MEMBER: "Adding a member",
    OperationKind.REMOVE_MEMBER: "Removing a member",
    OperationKind.CHANGE_MEMBER: "Changing a member",
    OperationKind.RESYNC_MEMBER: "Resyncing a member",
    OperationKind.RESIZE_OPLOG: "Resizing the oplog",
    OperationKind.ADD_SHARD: "Adding a shard",
    OperationKind.SHARD_COLLECTION: "Sharding a collection",
}
OPERATION_TONES: dict[str, str] = {
    State.RUNNING: "busy",
    State.PAUSED: "warning",
    State.SUCCEEDED: "good",
    State.FAILED: "bad",
    State.ROLLED_BACK: "warning",
}
ROLE_TONES: dict[str, str] = {
    MemberRole.PRIMARY: "good",
    MemberRole.STANDALONE: "good",
    MemberRole.STARTING: "busy",
    MemberRole.RECOVERING: "warning",
    MemberRole.DOWN: "bad",
}
RESULTS = {
    Result.PASSED: ("good", "Passed"),
    Result.WARNING: ("warning", "Warning"),
    Result.FAILED: ("bad", "Failed"),
    Result.DEFERRED: ("neutral", "Not checked yet"),
}


def _badge(tone: str, label: str) -> str:
    return format_html('<span class="badge {}">{}</span>', tone, label)


@register.simple_tag
def database_badge(database: Database) -> str:
    operation = next((o for o in unfinished(database) if not o.is_aside), None)
    if operation and database.state == DeploymentState.READY:
        if operation.state == State.PAUSED:
            return _badge("warning", f"{operation.get_kind_display()}: paused")
        return _badge("busy", DOING.get(operation.kind, operation.get_kind_display()))
    health = health_of(database)
    return _badge(health.tone, health.label)


@register.simple_tag
def member_badge(member: Member, deployment: Deployment) -> str:
    if deployment.state in (DeploymentState.FAILED, DeploymentState.DELETING):
        return _badge("neutral", "Out of service")
    if member.role == MemberRole.DOWN and deployment.state in (
        DeploymentState.PAUSING,
        DeploymentState.PAUSED,
    ):
        return _badge("neutral", "Stopped")
    if member.role == MemberRole.DOWN and deployment.state in (
        DeploymentState.CREATING,
        DeploymentState.RESUMING,
    ):
        return _badge("busy", "Starting")
    if member.role == MemberRole.DOWN and member.planned_restart_at:
        return _badge("busy", "Restarting")
    return _badge(ROLE_TONES.get(member.role, "neutral"), member.role.capitalize())


@register.simple_tag
def operation_badge(operation: Operation) -> str:
    if operation.state == State.RUNNING:
        if operation.cancel_requested or Memory.of(operation).is_rolling_back:
            return _badge("warning", "Rolling back" if operation.kind in ROLLS else "Cancelling")
        if operation.pause_requested:
            return _badge("busy", "Pausing")
    return _badge(OPERATION_TONES.get(operation.state, "neutral"), operation.get_state_display())


@register.simple_tag
def check_badge(result: str) -> str:
    return _badge(*RESULTS[Result(result)])
