"""Creating and deleting databases. The caller has checked the user's role."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from controlplane.accounts import access
from controlplane.accounts.models import Team
from controlplane.refusals import Conflict, Refusal
from controlplane.text import one_line
from provisioning.catalogue import plans, versions
from provisioning.databases import deletion, lifetimes
from provisioning.databases.workflows import CREATE, DELETE, CreateParams, DeleteParams
from provisioning.domain import cluster, sandboxes
from provisioning.domain.layout import MemberConfig, checked_layout
from provisioning.domain.names import namespace_for, set_name_for
from provisioning.domain.options import checked_options
from provisioning.domain.placement import is_loopback
from provisioning.domain.tls import TlsMode, connects_with_tls, stricter
from provisioning.engine import queue
from provisioning.models import (
    BackupPolicy,
    Database,
    Deployment,
    DeploymentState,
    Member,
    Operation,
    Plan,
    Topology,
)
from provisioning.runtime import operations, shared
from provisioning.runtime import placement as runtime_placement
from provisioning.runtime.operations import Requester

MAX_NAME_LENGTH = 64
UNSCHEDULED = {"every_hours": 0, "drill_every_days": 0, "point_in_time": False} | dict.fromkeys(
    ("next_backup_at", "backup_due_at", "next_drill_at")
)


def create_database(
    by: Requester,
    team: Team,
    name: str,
    plan: str,
    version: str | None = None,
    members: Sequence[Mapping[str, Any]] | None = None,
    options: Mapping[str, Any] | None = None,
    tls: str | None = None,
    expires_in_minutes: int | None = None,
    with_sample_data: bool = False,
) -> Operation:
    if options:
        access.require_operator(by.user)
    with transaction.atomic():
        number = versions.resolve(version).version
        plans.require_channel(plans.resolve(plan), number)
        database = new_database(team, name, plan, number, members, checked_options(options or {}))
        if tls:
            start_with_tls(database, tls)
        if expires_in_minutes is not None:
            lifetimes.start(by.user, database, expires_in_minutes)
        title = f"Create {database} on {number}"
        return operations.enqueue(
            by, CREATE, database, title, CreateParams(with_sample_data=with_sample_data)
        )


def new_database(
    team: Team,
    name: str,
    plan: str,
    version: str,
    members: Sequence[Mapping[str, Any]] | None = None,
    options: Mapping[str, Any] | None = None,
    namespace: str = "",
    is_scratch: bool = False,
    topology: str = "",
    shards: int = 0,
) -> Database:
    """Stores a new database's rows. Enqueue a workflow that creates it in the same transaction.

    `topology` is for a copy of a deployment that differs from its plan's, as a shared one can.
    `shards` is for a copy of a cluster, which may have more than the plan's.
    """
    name, chosen = checked_name(name), plans.resolve(plan)
    if topology and topology != chosen.topology:
        chosen.topology, chosen.members = topology, [{}]  # Not saved.
    if not is_scratch:
        plans.require_below_database_limit(team)
    database = Database(team=team, name=name, plan=chosen, is_scratch=is_scratch)
    confs = _layout(chosen, members)
    # The rehearsal of a shared deployment gets a server of its own.
    if chosen.is_shared and not is_scratch:
        if members is not None:
            cause = "A sandbox has no members of its own. To set the members, choose a replica-set plan."
            raise Refusal("invalid_layout", cause, field="members")
        return _new_sandbox(database, chosen, version, options)
    database.deployment = _new_deployment(team, chosen, version, confs, options, shards=shards)
    database.namespace = namespace or namespace_for(name)
    return save_database(database)


def start_with_tls(database: Database, mode: str) -> None:
    """Overrides a new database's default TLS mode. Call it before any member has started."""
    if database.is_sandbox:
        cause = "A sandbox uses its shared server's TLS mode. To choose the mode, use a dedicated plan."
        raise Refusal("shared_server", cause, field="tls")
    _store_tls(database.deployment, mode)


def inherit_from(database: Database, source: Database, pauses_expiry: bool) -> None:
    """Gives a copy its source's settings. A copy of the data is no easier to reach than the original."""
    database.allow_list = source.allow_list
    # From before its first start. A restore lifts the pause if the data has no TTL.
    database.expiry_paused_at = timezone.now() if pauses_expiry else None
    database.save(update_fields=["allow_list", "expiry_paused_at"])
    if not database.is_sandbox:
        Deployment.objects.filter(pk=database.deployment_id).update(oplog_mb=source.deployment.oplog_mb)
        inherit_tls(database, source)


def inherit_tls(database: Database, source: Database) -> None:
    """Gives a new database its source's TLS mode, if that is stricter than the default."""
    if connects_with_tls(source.deployment.tls):
        start_with_tls(database, stricter(source.deployment.tls, database.deployment.tls))


def _store_tls(deployment: Deployment, mode: str) -> None:
    deployment.tls = mode
    deployment.save(update_fields=["tls"])
    deployment.members.update(wanted_tls=mode)


def _new_deployment(
    team: Team,
    plan: Plan,
    version: str,
    confs: Sequence[MemberConfig],
    options: Mapping[str, Any] | None = None,
    is_shared: bool = False,
    shards: int = 0,
) -> Deployment:
    deployment = Deployment(
        team=team,
        topology=plan.topology,
        is_shared=is_shared,
        version=version,
        options=options or {},
        key=secrets.token_hex(48),
        **asdict(plan.size),
    )
    _save_with_members(
        deployment, cluster.layout(max(plan.shards, shards), confs) if deployment.is_sharded else {"": confs}
    )
    return deployment


def _new_sandbox(database: Database, plan: Plan, version: str, options: Mapping[str, Any] | None) -> Database:
    if options:
        cause = "A sandbox has no server of its own. To set server options, choose a dedicated plan."
        raise Refusal("invalid_options", cause, field="options")
    shared.lock_plan(plan)
    places = shared.free_places(plan, version) or {_open_shared(plan, version).pk: plan.sandboxes}
    database.deployment_id, database.namespace = next(iter(places)), sandboxes.new_namespace()
    database.is_sandbox, database.sandbox_state = True, DeploymentState.CREATING
    save_database(database)
    if sandboxes.is_running_out(sum(places.values()) - 1, plan.sandboxes):
        # If no host has room, only the later request that finds no free place is refused.
        with suppress(Refusal), transaction.atomic():
            _open_shared(plan, version)
    return database


def _open_shared(plan: Plan, version: str) -> Deployment:
    database = new_shared(plan, version)
    queue.add(CREATE, database, f"Create {database} on {version}", CreateParams())
    return database.deployment


def new_shared(plan: Plan, version: str) -> Database:
    """Stores the rows of a shared deployment and of its own database, like `new_database`."""
    team = shared.team()
    deployment = _new_deployment(team, plan, version, _layout(plan, None), is_shared=True)
    database = Database(team=team, name=shared.new_name(), plan=plan, deployment=deployment)
    database.namespace = sandboxes.SHARED_NAMESPACE
    return save_database(database)


def checked_name(typed: str) -> str:
    name = one_line(typed)
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise Refusal("invalid_name", f"A name has 1 to {MAX_NAME_LENGTH} characters.", field="name")
    return name


def _layout(plan: Plan, members: Sequence[Mapping[str, Any]] | None) -> list[MemberConfig]:
    if members is not None and plan.topology != Topology.REPLICA_SET:
        kind = "a sharded cluster" if plan.topology == Topology.SHARDED else "one server"
        cause = f"The plan {plan} is {kind}. To set the members, choose a replica-set plan."
        raise Refusal("invalid_layout", cause, field="members")
    return checked_layout(plan.members if members is None else members)


def _save_with_members(deployment: Deployment, parts: Mapping[str, Sequence[MemberConfig]]) -> None:
    if deployment.topology == Topology.REPLICA_SET:
        deployment.replica_set = set_name_for(deployment.pk)
    for part, confs in parts.items():
        # Each part is spread over the hosts by itself, and takes up room before the next is placed.
        hosts = runtime_placement.hosts_for(deployment.memory_mb, confs)
        deployment.save()
        Member.add(deployment, confs, hosts, part)
    if not is_loopback(hosts[0].address):
        _store_tls(deployment, TlsMode.REQUIRED)


def save_database(database: Database) -> Database:
    try:
        with transaction.atomic():
            database.save()
    except IntegrityError as error:
        cause = f"The team already has a database named {database.name}. Choose another name."
        raise Conflict("name_taken", cause, field="name") from error
    database.users.create(username="app", password=secrets.token_hex(20))
    if database.is_sandbox:
        # Its shared deployment has a schedule. Dumps of its own are for the customer to ask for.
        BackupPolicy.objects.create(database=database, **UNSCHEDULED)
    elif not database.is_scratch:
        BackupPolicy.objects.create(database=database)
    return database


@transaction.atomic
def delete_database(by: Requester, database: Database, backup: bool = True) -> Operation:
    """Starts a delete, which pre-empts the database's other work. A watched one is only forgotten."""
    if database.holds_sandboxes:
        shared.require_empty(database)
    is_managed = database.deployment.managed
    title, params = (
        f"{'Delete' if is_managed else 'Stop watching'} {database}",
        DeleteParams(backup and is_managed),
    )
    return deletion.begin(database, lambda: operations.enqueue(by, DELETE, database, title, params))
