"""Creating, reaching and deleting databases. The caller has checked the user's role."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from django.conf import settings
from django.db import IntegrityError, transaction

from controlplane.accounts import access
from controlplane.accounts.models import Team
from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare, one_line
from provisioning.models import (
    BackupPolicy,
    Database,
    Deployment,
    DeploymentState,
    Host,
    Member,
    Operation,
    OperationKind,
    Plan,
    Topology,
)
from provisioning.rules.layout import Seat, checked_layout
from provisioning.rules.naming import namespace_for
from provisioning.rules.options import checked_options
from provisioning.services import catalogue, operations
from provisioning.services.operations import Requester
from provisioning.workflows import delete

MAX_NAME_LENGTH = 64


def create_database(
    by: Requester,
    team: Team,
    name: str,
    plan: str,
    version: str | None = None,
    members: Sequence[Mapping[str, Any]] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Operation:
    if options:
        access.require_operator(by.user)
    with transaction.atomic():
        number = catalogue.resolve(version).version
        database = new_database(team, name, plan, number, members, checked_options(options or {}))
        title = f"Create {database} on {number}"
        return operations.enqueue(by, database, OperationKind.CREATE, title, "create_install")


def new_database(
    team: Team,
    name: str,
    plan: str,
    version: str,
    members: Sequence[Mapping[str, Any]] | None = None,
    options: Mapping[str, Any] | None = None,
    namespace: str = "",
    is_scratch: bool = False,
) -> Database:
    """The rows alone. In the same transaction, enqueue an operation that begins with `create_install`."""
    name, chosen = checked_name(name), _plan(plan)
    deployment = Deployment(
        team=team,
        topology=chosen.topology,
        version=version,
        options=options or {},
        memory_mb=chosen.memory_mb,
        key=secrets.token_hex(48),
    )
    _save_with_members(deployment, _layout(chosen, members))
    database = Database(team=team, name=name, plan=chosen, deployment=deployment, is_scratch=is_scratch)
    database.namespace = namespace or namespace_for(name)
    return _save_database(database)


def checked_name(typed: str) -> str:
    name = one_line(typed)
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise Refusal("invalid_name", f"A name has 1 to {MAX_NAME_LENGTH} characters.", field="name")
    return name


def _plan(typed: str) -> Plan:
    if plan := Plan.objects.filter(slug=bare(typed).lower()).first():
        return plan
    slugs = ", ".join(Plan.objects.values_list("slug", flat=True))
    raise Refusal("unknown_plan", f"There is no plan {typed[:40]!r}. Choose from {slugs}.", field="plan")


def _layout(plan: Plan, members: Sequence[Mapping[str, Any]] | None) -> list[Seat]:
    if members is not None and plan.topology != Topology.REPLICA_SET:
        cause = f"The plan {plan.slug} is one server. Choose a replica-set plan to give members."
        raise Refusal("invalid_layout", cause, field="members")
    return checked_layout(plan.members if members is None else members)


def _save_with_members(deployment: Deployment, seats: Sequence[Seat]) -> None:
    if not (host := Host.objects.filter(pk=settings.HOST_ID).first()):
        raise Conflict("no_host", "No host has joined yet. Run `changeover up`.")
    if deployment.topology == Topology.REPLICA_SET:
        deployment.replica_set = f"rs-{deployment.pk.hex[:8]}"
    deployment.save()
    Member.objects.bulk_create(
        Member(
            deployment=deployment,
            number=number,
            host=host,
            config=seat.to_mongo(),
            wanted_version=deployment.version,
            wanted_options=deployment.options,
        )
        for number, seat in enumerate(seats)
    )


def _save_database(database: Database) -> Database:
    try:
        with transaction.atomic():
            database.save()
    except IntegrityError as error:
        cause = f"The team already has a database named {database.name}. Choose another name."
        raise Conflict("name_taken", cause, field="name") from error
    database.users.create(username="app", password=secrets.token_hex(20))
    if not database.is_scratch:
        BackupPolicy.objects.create(database=database)
    return database


def connection_uri(database: Database) -> str:
    """Secret: for members and owners, not viewers."""
    deployment = database.deployment
    if not deployment.managed:
        raise Conflict("not_managed", "This database is only watched. Its owner has its connection string.")
    if deployment.state != DeploymentState.READY:
        state = deployment.get_state_display().lower()
        raise Conflict("not_ready", f"The database has no connection string now (state: {state}).")
    user = database.users.all()[0]
    hosts = ",".join(member.address for member in deployment.members.all() if member.seat.serves_clients)
    query = {"authSource": database.namespace}
    if deployment.replica_set:
        query |= {"replicaSet": deployment.replica_set, "retryWrites": "true"}
    login = f"{quote(user.username, safe='')}:{quote(user.password, safe='')}"
    return f"mongodb://{login}@{hosts}/{database.namespace}?{urlencode(query | {'w': 'majority'})}"


@transaction.atomic
def delete_database(by: Requester, database: Database, backup: bool = True) -> Operation:
    """It pre-empts whatever else the deployment is doing. A watched database is only forgotten."""
    if under_way := delete.preempt(database):
        return under_way
    if not database.deployment.managed:
        return operations.enqueue(
            by, database, OperationKind.DELETE, f"Stop watching {database}", "delete_members"
        )
    first = "delete_choose_copy" if backup else "delete_members"
    return operations.enqueue(by, database, OperationKind.DELETE, f"Delete {database}", first)
