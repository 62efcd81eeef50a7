"""Checks and starts live migrations. The caller has checked the user's role."""

from dataclasses import dataclass, field

import msgspec
from django.db import transaction
from django.views.decorators.debug import sensitive_variables

from controlplane.accounts.models import Team, User
from controlplane.pool import SOURCE, take_slot
from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare
from provisioning.catalogue import plans, versions
from provisioning.databases import services as databases
from provisioning.domain import grants, prices
from provisioning.domain.checks import Check, first_failure
from provisioning.imports import following
from provisioning.imports.jobs.types import Survey, SurveyArgs
from provisioning.imports.params import MigrateParams
from provisioning.imports.questions import ask_source
from provisioning.imports.services import namespace_after, require_room
from provisioning.imports.workflows import MIGRATE
from provisioning.models import Database, Operation, Topology
from provisioning.runtime import operations, readiness, shared
from provisioning.runtime.operations import DryRun, Requester
from provisioning.users import brought
from provisioning.users import services as users


@dataclass(frozen=True)
class Order:
    team: Team
    name: str
    plan: str
    uri: str = field(default="", repr=False)
    source: Database | None = None
    version: str | None = None
    databases: list[str] | None = None
    users: bool = True
    tls: str = ""


@dataclass(frozen=True)
class Preview:
    checks: list[Check]
    databases: list[str]
    cost: prices.Quote | None = None

    @property
    def ok(self) -> bool:
        return not first_failure(self.checks)


@sensitive_variables()
def check(user: User, order: Order) -> Preview:
    """Says what would come and what it would cost. But for a check, it is refused like the request."""
    survey = _survey(user, order)
    if not first_failure(survey.checks):
        try:
            _enqueue(Requester(user, dry_run=True), order, survey)
        except DryRun as accepted:
            return Preview(survey.checks, survey.databases, accepted.cost)
    return Preview(survey.checks, survey.databases)


@sensitive_variables()
def migrate(by: Requester, order: Order) -> Operation:
    survey = _survey(by.user, order)
    if failure := first_failure(survey.checks):
        raise Conflict(f"check_failed_{failure.name}", failure.detail)
    return _enqueue(by, order, survey)


def _version(order: Order) -> str:
    return versions.resolve(
        order.version or (order.source and order.source.deployment.version) or None
    ).version


def _chosen(order: Order) -> list[str]:
    """Returns the databases that were asked for, or none for all."""
    if order.source and order.source.is_sandbox:
        return [order.source.namespace]
    if order.databases == []:
        raise Refusal("invalid_database", "Name a database, or leave this out for all.", field="databases")
    if order.databases is None or grants.ALL in map(bare, order.databases):
        return []
    return list(dict.fromkeys(grants.checked_name(name, "databases") for name in order.databases))


@sensitive_variables()
def _survey(user: User | None, order: Order) -> Survey:
    if bool(bare(order.uri)) == bool(order.source):
        raise Refusal("uri_or_source", "Give either a connection string (uri) or a source.", field="uri")
    databases.checked_name(order.name)
    if (plan := plans.resolve(order.plan)).is_shared:
        cause = "A live migration needs a dedicated plan. To fill a sandbox, use Import or Clone."
        raise Refusal("shared_plan", cause, field="plan")
    plans.require_channel(plan, version := _version(order))
    if order.source:
        shared.require_one_owner(order.source)
        readiness.require_changeable(order.source.deployment)
    take_slot(order.team.pk, SOURCE)
    origin = following.origin(order.uri, bool(user and user.is_operator), order.source)
    args = SurveyArgs(origin, _chosen(order), version, plan.topology == Topology.SHARDED, order.users)
    return msgspec.convert(ask_source("survey", args), Survey)


@sensitive_variables()
@transaction.atomic
def _enqueue(by: Requester, order: Order, survey: Survey) -> Operation:
    source, version, has_all = order.source, _version(order), not _chosen(order)
    namespace = namespace_after(survey.databases[0])
    database = databases.new_database(order.team, order.name, order.plan, version, namespace=namespace)
    if order.tls:
        databases.start_with_tls(database, order.tls)
    if source:
        databases.inherit_from(database, source, pauses_expiry=bool(source.any_expiry_paused_at))
    if source and order.users:
        users.copy_users(source, database)
        brought.remember(database)
    elif has_all or survey.databases != [namespace]:
        database.users.update(databases=[grants.ALL])
    require_room(database, survey.megabytes)
    by_operator = bool(by.user and by.user.is_operator)
    params = MigrateParams(by_operator, survey.databases, has_all, order.users, source.pk if source else None)
    title = f"Migrate {f'{source} ' if source else ''}to {database} on {version}"
    checks = [each.as_json() for each in survey.checks]
    return operations.enqueue(by, MIGRATE, database, title, params, secret=order.uri, checks=checks)
