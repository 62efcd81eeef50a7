"""Previews and requests membership changes. An impossible one is refused before an operation exists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Conflict, Refusal
from provisioning.catalogue.plans import CONVERTED_PLAN
from provisioning.domain import prices
from provisioning.domain.checks import TRANSIENT_CHECKS, Check, Result, first_failure
from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.engine.workflows import Params, Workflow
from provisioning.membership import preflight, workflows
from provisioning.membership.params import (
    AddParams,
    ChangeParams,
    ConvertParams,
    MemberParams,
    RemoveParams,
    ResizeParams,
    ResyncParams,
    part_of,
)
from provisioning.models import Deployment, Operation, OperationKind, Plan, Topology
from provisioning.runtime import members, operations, quotes
from provisioning.runtime.operations import Requester
from provisioning.runtime.readiness import database_of

# Run twice, these would fail, or wipe a member that has just synced.
ONCE_AT_A_TIME = (OperationKind.CONVERT, OperationKind.REMOVE_MEMBER, OperationKind.RESYNC_MEMBER)


@dataclass(frozen=True)
class ChangeRequest:
    deployment: Deployment
    workflow: Workflow[Any]
    title: str
    params: Params

    @property
    def cost(self) -> prices.Quote:
        return quotes.of_request(self.workflow, database_of(self.deployment), self.params)


@dataclass(frozen=True)
class ChangePreview:
    title: str
    checks: list[Check]
    cost: prices.Quote

    @property
    def failure(self) -> Check | None:
        return first_failure(check for check in self.checks if check.name not in TRANSIENT_CHECKS)

    @property
    def ok(self) -> bool:
        return self.failure is None


def conversion(deployment: Deployment, layout: Sequence[Mapping[str, Any]] | None = None) -> ChangeRequest:
    plan = database_of(deployment).plan if deployment.is_shared else Plan.objects.get(slug=CONVERTED_PLAN)
    assert plan
    if plan.topology != Topology.REPLICA_SET:
        cause = f"A shared deployment stays on its sandboxes' plan. Make {plan} a replica set first."
        raise Conflict("shared_deployment", cause)
    confs = list(map(dict, plan.members if layout is None else layout))
    if deployment.is_shared and confs and not any(conf.get("priority", 1) > 1 for conf in confs):
        # Applications that are running, and some drivers always, use only the one address of their string.
        confs[0] = confs[0] | {"priority": 2}
    params = ConvertParams(plan.slug, confs)
    title = f"Convert {database_of(deployment)} to a replica set"
    return ChangeRequest(deployment, workflows.CONVERT, title, params)


def addition(deployment: Deployment, fields: Mapping[str, Any]) -> ChangeRequest:
    conf = MemberConfig.from_mongo(fields)
    what = "an arbiter" if conf.arbiter else f"a member ({conf.description})"
    title = f"Add {what} to {database_of(deployment)}"
    return ChangeRequest(deployment, workflows.ADD_MEMBER, title, AddParams(conf.to_mongo()))


def alteration(deployment: Deployment, number: int, fields: Mapping[str, Any]) -> ChangeRequest:
    database, member = database_of(deployment), preflight.member_numbered(deployment, number)
    if not fields:
        raise Refusal("nothing_to_change", "Give another priority, vote, visibility or delay.")
    if fields.get("arbiterOnly", member.conf.arbiter) != member.conf.arbiter:
        cause = (
            "A member cannot become an arbiter, nor stop being one. Add a new member, and remove this one."
        )
        raise Refusal("invalid_layout", cause, field="arbiterOnly")
    title = f"Change {member} of {database} to {member.conf.changed(fields).description}"
    params = ChangeParams(dict(fields), **preflight.member_params(member))
    return ChangeRequest(deployment, workflows.CHANGE_MEMBER, title, params)


def removal(deployment: Deployment, number: int) -> ChangeRequest:
    database, member = database_of(deployment), preflight.member_numbered(deployment, number)
    title = f"Remove {member} from {database}"
    return ChangeRequest(
        deployment, workflows.REMOVE_MEMBER, title, RemoveParams(**preflight.member_params(member))
    )


def resync(deployment: Deployment, number: int) -> ChangeRequest:
    database, member = database_of(deployment), preflight.member_numbered(deployment, number)
    title = f"Resync {member} of {database}"
    return ChangeRequest(
        deployment, workflows.RESYNC_MEMBER, title, ResyncParams(**preflight.member_params(member))
    )


def oplog_resize(deployment: Deployment, size_mb: int) -> ChangeRequest:
    title = f"Resize the oplog of {database_of(deployment)} to {size_mb:,} MB"
    return ChangeRequest(deployment, workflows.RESIZE_OPLOG, title, ResizeParams(size_mb))


def preview(change: ChangeRequest) -> ChangePreview:
    """Runs a change's checks, and changes nothing."""
    deployment, part = change.deployment, part_of(change.params)
    operations.require_offered(deployment, change.workflow)
    _refuse_repeat(change)
    ahead = Operation.objects.unfinished().on_members().holding(deployment.pk)
    if not ahead.exclude(kind=OperationKind.BACKUP).exists():
        take_slot(deployment.team_id, MEMBERS)
        seen = members.observe(deployment, thorough=True, part=part)
        checks = preflight.plan(deployment, change.params, seen).checks
        return ChangePreview(change.title, checks, change.cost)
    # An earlier operation will change the members, so check their configuration but not their health.
    found = preflight.plan(deployment, change.params, _stored_observation(deployment, part)).checks
    later = Check(
        "health", Result.DEFERRED, "The members are checked when the operations before it have ended."
    )
    warnings = [check for check in found if check.result == Result.WARNING]
    return ChangePreview(change.title, [later, *warnings], change.cost)


def request(by: Requester, change: ChangeRequest) -> Operation:
    previewed = preview(change)
    if failure := previewed.failure:
        raise Conflict(f"check_failed_{failure.name}", failure.detail)
    with transaction.atomic():
        database = database_of(Deployment.locked(change.deployment.pk))
        _refuse_repeat(change)
        operation = operations.enqueue(by, change.workflow, database, change.title, change.params)
        operation.checks = [check.as_json() for check in previewed.checks]
        operation.save(update_fields=["checks"])
    return operation


def _refuse_repeat(change: ChangeRequest) -> None:
    if change.workflow.kind not in ONCE_AT_A_TIME:
        return
    for earlier in Operation.objects.unfinished().filter(
        deployment=change.deployment, kind=change.workflow.kind
    ):
        if (
            not isinstance(change.params, MemberParams)
            or MemberParams.of(earlier).number == change.params.number
        ):
            raise Conflict("already_requested", f"“{earlier}” is already doing this. Wait for it to finish.")


def _stored_observation(deployment: Deployment, part: str) -> Observation:
    rows = [row for row in deployment.members.all() if part in ("", row.part)]
    stamp = deployment.spec.stamp
    return Observation(
        tuple(MemberView(row.address, MemberRole.DOWN, row.conf, assigned=stamp) for row in rows)
    )
