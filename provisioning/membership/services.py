"""Asking for a change of shape. What cannot work is refused here, before there is an operation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from controlplane.pool import MEMBERS, take_turn
from controlplane.refusals import Conflict, Refusal
from provisioning.catalogue.plans import CONVERTED_PLAN
from provisioning.domain.checks import PASSING_TROUBLES, Check, Result, first_failure
from provisioning.domain.layout import Seat
from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.membership import preflight
from provisioning.models import Deployment, Operation, OperationKind, Plan
from provisioning.runtime import members, operations, quotes
from provisioning.runtime.operations import Requester
from provisioning.runtime.readiness import database_of

# Asked for twice, these would fail, or empty a member that has just been filled.
ONCE_AT_A_TIME = (OperationKind.CONVERT, OperationKind.REMOVE_MEMBER, OperationKind.RESYNC_MEMBER)


@dataclass(frozen=True)
class Change:
    deployment: Deployment
    kind: OperationKind
    title: str
    params: dict[str, Any]

    @property
    def cost(self) -> quotes.Quote:
        return quotes.of_request(database_of(self.deployment), self.kind, self.params)


@dataclass(frozen=True)
class ShapePreview:
    title: str
    checks: list[Check]
    cost: quotes.Quote

    @property
    def failure(self) -> Check | None:
        return first_failure(check for check in self.checks if check.name not in PASSING_TROUBLES)

    @property
    def ok(self) -> bool:
        return self.failure is None


def conversion(deployment: Deployment, layout: Sequence[Mapping[str, Any]] | None = None) -> Change:
    plan = Plan.objects.get(slug=CONVERTED_PLAN)
    params = {"plan": plan.slug, "members": plan.members if layout is None else list(map(dict, layout))}
    title = f"Convert {database_of(deployment)} to a replica set"
    return Change(deployment, OperationKind.CONVERT, title, params)


def addition(deployment: Deployment, fields: Mapping[str, Any]) -> Change:
    seat = Seat.from_mongo(fields)
    what = "an arbiter" if seat.arbiter else f"a member ({seat.description})"
    title = f"Add {what} to {database_of(deployment)}"
    return Change(deployment, OperationKind.ADD_MEMBER, title, {"config": seat.to_mongo()})


def alteration(deployment: Deployment, number: int, fields: Mapping[str, Any]) -> Change:
    database, member = database_of(deployment), preflight.member_numbered(deployment, number)
    if not fields:
        raise Refusal("nothing_to_change", "Give another priority, vote, visibility or delay.")
    if fields.get("arbiterOnly", member.seat.arbiter) != member.seat.arbiter:
        cause = (
            "A member cannot become an arbiter, nor stop being one. Add a new member, and remove this one."
        )
        raise Refusal("invalid_layout", cause, field="arbiterOnly")
    title = f"Change {member} of {database} to {member.seat.changed(fields).description}"
    params = preflight.about(member) | {"config": dict(fields)}
    return Change(deployment, OperationKind.CHANGE_MEMBER, title, params)


def removal(deployment: Deployment, number: int) -> Change:
    database, member = database_of(deployment), preflight.member_numbered(deployment, number)
    title = f"Remove {member} from {database}"
    return Change(deployment, OperationKind.REMOVE_MEMBER, title, preflight.about(member))


def resync(deployment: Deployment, number: int) -> Change:
    database, member = database_of(deployment), preflight.member_numbered(deployment, number)
    title = f"Resync {member} of {database}"
    return Change(deployment, OperationKind.RESYNC_MEMBER, title, preflight.about(member))


def oplog_resize(deployment: Deployment, size_mb: int) -> Change:
    title = f"Resize the oplog of {database_of(deployment)} to {size_mb:,} MB"
    return Change(deployment, OperationKind.RESIZE_OPLOG, title, {"size_mb": size_mb})


def preview(change: Change) -> ShapePreview:
    """It changes nothing."""
    deployment, part = change.deployment, change.params.get("part", "")
    operations.require_offered(deployment, change.kind)
    _refuse_repeat(change)
    ahead = Operation.objects.unfinished().on_members().filter(deployment=deployment)
    if not ahead.exclude(kind=OperationKind.BACKUP).exists():
        take_turn(deployment.team_id, MEMBERS)
        seen = members.observe(deployment, thorough=True, part=part)
        checks = preflight.plan(deployment, change.kind, change.params, seen).checks
        return ShapePreview(change.title, checks, change.cost)
    # Behind an operation that changes them, how they are now says nothing. Only their seats are judged.
    found = preflight.plan(deployment, change.kind, change.params, _unobserved(deployment, part)).checks
    later = Check(
        "health", Result.DEFERRED, "The members are checked when the operations before it have ended."
    )
    warnings = [check for check in found if check.result == Result.WARNING]
    return ShapePreview(change.title, [later, *warnings], change.cost)


def request(by: Requester, change: Change) -> Operation:
    previewed = preview(change)
    if failure := previewed.failure:
        raise Conflict(f"check_failed_{failure.name}", failure.detail)
    with transaction.atomic():
        database = database_of(Deployment.locked(change.deployment.pk))
        _refuse_repeat(change)
        operation = operations.enqueue(
            by, database, change.kind, change.title, "shape_check", **change.params
        )
        operation.checks = [check.as_json() for check in previewed.checks]
        operation.save(update_fields=["checks"])
    return operation


def _refuse_repeat(change: Change) -> None:
    if change.kind not in ONCE_AT_A_TIME:
        return
    for earlier in Operation.objects.unfinished().filter(deployment=change.deployment, kind=change.kind):
        if earlier.params.get("number") == change.params.get("number"):
            raise Conflict("already_requested", f"Operation {earlier.pk} is doing this already. Wait for it.")


def _unobserved(deployment: Deployment, part: str) -> Observation:
    rows = [row for row in deployment.members.all() if part in ("", row.part)]
    stamp = deployment.spec.stamp
    return Observation(
        tuple(MemberView(row.address, MemberRole.DOWN, row.seat, assigned=stamp) for row in rows)
    )
