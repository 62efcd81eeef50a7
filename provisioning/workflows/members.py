"""From a member's row to its process, its connection and what it says."""

import signal
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import transaction
from pymongo.errors import ConnectionFailure

from provisioning.drivers import observer
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import Launch, Mongod
from provisioning.drivers.unix_users import UnixUser
from provisioning.engine.outcomes import Wait
from provisioning.models import Database, Deployment, Member, Topology
from provisioning.rules import cluster
from provisioning.rules.observation import MemberRole, Observation
from provisioning.rules.spec import Spec


def endpoint(deployment: Deployment, address: str) -> Endpoint:
    is_router = deployment.is_sharded and address in deployment.addresses(cluster.ROUTERS)
    return _endpoint(deployment, address, is_router)


def _endpoint(deployment: Deployment, address: str, is_router: bool) -> Endpoint:
    return (Endpoint.of_router if is_router else Endpoint.of_member)(address, deployment.key)


def leader(deployment: Deployment, part: str = "") -> Endpoint:
    """The primary, or a router that answers."""
    if not (primary := observe(deployment, part=part).primary):
        raise ConnectionFailure("no router answers" if part == cluster.ROUTERS else "there is no primary")
    return endpoint(deployment, primary.address)


def member_user() -> UnixUser:
    return UnixUser.for_members(settings.HOST_ID)


def mongod_of(member: Member) -> Mongod:
    return Mongod(settings.HOME, str(member.pk), member_user(), is_member=True)


def launch(deployment: Deployment, address: str, spec: Spec, part: str = "") -> Launch:
    config = deployment.addresses(cluster.CONFIG) if part == cluster.ROUTERS else ()
    return Launch(
        spec,
        address,
        deployment.set_name(part),
        key=deployment.key,
        oplog_mb=deployment.oplog_mb,
        is_shared=deployment.is_shared,
        part=part,
        config_servers=f"{deployment.set_name(cluster.CONFIG)}/{','.join(config)}" if config else "",
        **asdict(deployment.size),
    )


def start(member: Member) -> bool:
    """Starts it as its row says now, unless it runs or should not. Call it under the member's lock."""
    row = Member.objects.select_related("deployment").filter(pk=member.pk, should_run=True).first()
    mongod = mongod_of(member)
    if not row or mongod.process:
        return False
    gaps = mongod.start(launch(row.deployment, row.address, row.spec, row.part))
    if gaps != row.why_not_isolated:
        Member.objects.filter(pk=row.pk).update(why_not_isolated=gaps)
    return True


def observe(deployment: Deployment, thorough: bool = False, part: str = "") -> Observation:
    """`part` narrows it to one of a cluster's."""
    rows = list(Member.objects.filter(deployment=deployment))
    if part or not deployment.is_sharded:
        return _observe_part(deployment, rows, part, thorough)
    names = cluster.in_order(row.part for row in rows)
    with ThreadPoolExecutor(len(names)) as pool:
        parts = pool.map(lambda name: _observe_part(deployment, rows, name, thorough), names)
        return Observation.of_cluster(dict(zip(names, parts, strict=True)))


def _observe_part(deployment: Deployment, rows: Sequence[Member], part: str, thorough: bool) -> Observation:
    is_routers = part == cluster.ROUTERS
    subjects = [
        observer.Subject(
            _endpoint(deployment, member.address, is_routers),
            member.seat,
            member.spec.stamp,
            bool(member.planned_restart_at),
        )
        for member in rows
        if member.part == part
    ]
    is_replicated = deployment.topology != Topology.STANDALONE and not is_routers
    return replace(observer.observe(subjects, is_replicated, thorough), part=part)


def record(members: Sequence[Member], seen: Observation, at: datetime) -> None:
    """Keeps the pages live between two samples."""
    observed = {view.address: view for view in seen.members}
    views = [(member, observed[member.address]) for member in members if member.address in observed]
    news = [(m, view) for m, view in views if m.role != view.role or view.version not in ("", m.version)]
    if news:
        with transaction.atomic():
            for member, view in news:
                member.record_sighting(view.role, view.version, at)


def place_of(database: Database) -> dict[str, Any]:
    """For a job that fills it."""
    deployment, user = database.deployment, database.users.all()[0]
    # Of a cluster's routers only the first is used.
    entrances = sorted(deployment.entrances, key=lambda member: member.role != MemberRole.ROUTER)
    return {
        "hosts": [member.address for member in entrances],
        "shard_members": [
            member.address for member in deployment.members.all() if cluster.is_shard(member.part)
        ],
        "replica_set": deployment.replica_set,
        "key": deployment.key,
        "namespace": database.namespace,
        "customer": {"username": user.username, "password": user.password, "authSource": database.namespace},
    }


def kill(member: Member) -> Wait | None:
    """Call it under the member's lock."""
    if process := mongod_of(member).process:
        process.send(signal.SIGKILL)
        if not process.ends_within(5):
            return Wait(f"{member} has not stopped")
    return None
