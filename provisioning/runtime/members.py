"""Finds a member's process and connection from its row, and observes it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import datetime
from functools import cache

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from pymongo.errors import ConnectionFailure

from provisioning.domain import cluster, tls
from provisioning.domain.observation import Observation
from provisioning.domain.spec import Spec
from provisioning.drivers import expiry, observer
from provisioning.drivers.connections import Access, Endpoint
from provisioning.drivers.mongod import Launch, Mongod, TlsFiles
from provisioning.drivers.unix_users import UnixUser
from provisioning.models import Database, Deployment, Member, Topology
from provisioning.runtime import certificates


def access(deployment: Deployment) -> Access:
    """Returns the key and CA file for connecting to a deployment from this host.

    A TLS mode is stored only once every member has it, so this fits them all.
    """
    return accesses()(deployment.key, deployment.tls)


def accesses() -> Callable[[str, str], Access]:
    """Returns a function from key and TLS mode to `Access`, which reads the CA certificates only once."""
    ca_file = cache(certificates.ca_file)
    return lambda key, mode: Access(key, ca_file() if tls.connects_with_tls(mode) else "")


def endpoint(deployment: Deployment, address: str) -> Endpoint:
    is_router = deployment.is_sharded and address in deployment.addresses(cluster.ROUTERS)
    return (Access.router if is_router else Access.member)(access(deployment), address)


def leader(deployment: Deployment, part: str = "") -> Endpoint:
    """Returns the endpoint of the primary, or of a router that answers."""
    if not (primary := observe(deployment, part=part).primary):
        raise ConnectionFailure("no router answers" if part == cluster.ROUTERS else "there is no primary")
    return endpoint(deployment, primary.address)


def writable(deployment: Deployment) -> Endpoint:
    """Returns the endpoint that takes the deployment's writes: its primary, or a cluster's router."""
    return leader(deployment, cluster.ROUTERS if deployment.is_sharded else "")


def member_user() -> UnixUser:
    return UnixUser.for_members(settings.HOST_ID)


def mongod_of(member: Member) -> Mongod:
    return Mongod(settings.HOME, str(member.pk), member_user(), is_member=True)


def launch(deployment: Deployment, address: str, spec: Spec, part: str = "") -> Launch:
    """Returns the settings that a member is started with. Call it on the member's host."""
    files = None
    if spec.tls != tls.TlsMode.OFF:
        shown = certificates.current(settings.HOST_ID, address.rpartition(":")[0])
        files = TlsFiles(shown.key + shown.chain, certificates.bundle(), shown.pk)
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
        tls_files=files,
        ca_file=accesses()(deployment.key, spec.tls).ca_file,
        is_expiry_paused=deployment.databases.filter(
            is_sandbox=False, expiry_paused_at__isnull=False
        ).exists(),
        **asdict(deployment.size),
    )


def observe(deployment: Deployment, thorough: bool = False, part: str = "") -> Observation:
    """Asks a deployment's members for their state. `part` limits that to one part of a cluster."""
    rows, credentials = list(Member.objects.filter(deployment=deployment)), access(deployment)
    if part or not deployment.is_sharded:
        return _observe_part(deployment, credentials, rows, part, thorough)
    names = cluster.in_order(row.part for row in rows)
    with ThreadPoolExecutor(len(names)) as pool:
        parts = pool.map(lambda name: _observe_part(deployment, credentials, rows, name, thorough), names)
        return Observation.of_cluster(dict(zip(names, parts, strict=True)))


def _observe_part(
    deployment: Deployment, credentials: Access, rows: Sequence[Member], part: str, thorough: bool
) -> Observation:
    is_routers = part == cluster.ROUTERS
    subjects = [
        observer.Subject(
            (credentials.router if is_routers else credentials.member)(member.address),
            member.conf,
            member.spec.stamp,
            bool(member.planned_restart_at),
        )
        for member in rows
        if member.part == part
    ]
    is_replicated = deployment.topology != Topology.STANDALONE and not is_routers
    return replace(observer.observe(subjects, is_replicated, thorough), part=part)


def observe_and_record(
    deployment: Deployment, rows: Sequence[Member], thorough: bool = False, part: str = ""
) -> Observation:
    at = timezone.now()
    seen = observe(deployment, thorough, part)
    record(rows, seen, at)
    return seen


def record(members: Sequence[Member], seen: Observation, at: datetime) -> None:
    """Stores changed roles and versions, so that pages are current between two monitoring samples."""
    observed = {view.address: view for view in seen.members}
    views = [(member, observed[member.address]) for member in members if member.address in observed]
    updates = [(m, view) for m, view in views if m.role != view.role or view.version not in ("", m.version)]
    if updates:
        with transaction.atomic():
            for member, view in updates:
                member.record_observation(view.role, view.version, at)


def suspended_in(database: Database) -> list[expiry.Ttl]:
    return [expiry.Ttl(**ttl) for ttl in database.suspended_ttls]
