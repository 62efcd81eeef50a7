"""From a member's row to its process, its connection and what it says."""

import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import datetime
from functools import cache
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from pymongo.errors import ConnectionFailure

from provisioning.domain import cluster, tls
from provisioning.domain.observation import MemberRole, Observation
from provisioning.domain.spec import Spec
from provisioning.drivers import expiry, observer
from provisioning.drivers.connections import Access, Endpoint
from provisioning.drivers.last_start import LastStart
from provisioning.drivers.mongod import Launch, Mongod, TlsFiles
from provisioning.drivers.unix_users import UnixUser
from provisioning.engine.outcomes import Wait
from provisioning.models import Database, Deployment, Member, Topology
from provisioning.runtime import certificates, members

LONGEST_SHUTDOWN_SECONDS = 3600


def access(deployment: Deployment) -> Access:
    """For use on this host. A roll stores a TLS mode once every member has it, so this fits them all."""
    return accesses()(deployment.key, deployment.tls)


def accesses() -> Callable[[str, str], Access]:
    """For many deployments at once: from a key and a TLS mode. It reads the authorities only once."""
    ca_file = cache(certificates.ca_file)
    return lambda key, mode: Access(key, ca_file() if tls.is_spoken(mode) else "")


def endpoint(deployment: Deployment, address: str) -> Endpoint:
    is_router = deployment.is_sharded and address in deployment.addresses(cluster.ROUTERS)
    return (Access.router if is_router else Access.member)(access(deployment), address)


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
    """Call it on the host that is to start it."""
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


def start(member: Member) -> bool:
    """Starts it as its row says now, unless it runs or should not. Call it under the member's lock."""
    trusted = Member.objects.filter(should_run=True, host__awaits_inventory=False)
    row = trusted.select_related("deployment").filter(pk=member.pk).first()
    mongod = mongod_of(member)
    if not row or mongod.process:
        return False
    wanted = launch(row.deployment, row.address, row.spec, row.part)
    # First, and blank: if this worker dies in between, the host has the process load the files again.
    note_tls_files(row, None)
    place = (str(row.deployment_id), row.number, row.part, row.config, row.address, wanted.replica_set)
    LastStart(*place, row.spec).keep_in(mongod.folder)
    if killed_at_mb := mongod.capsule.killed_at_mb:
        _record_kill(row, killed_at_mb)
    gaps = mongod.start(wanted)
    note_tls_files(row, wanted.tls_files)
    if gaps != row.why_not_isolated:
        Member.objects.filter(pk=row.pk).update(why_not_isolated=gaps)
    return True


@transaction.atomic
def _record_kill(member: Member, limit_mb: float) -> None:
    """Call it just before its next start, which erases the kernel's count."""
    Member.objects.filter(pk=member.pk).update(killed_at=timezone.now())
    for database in member.deployment.databases.live():
        way_out = (
            "Operators have been told."
            if database.is_sandbox
            else "Run fewer large queries at once, or change to a plan with more memory."
        )
        cause = (
            f"The kernel ended {member} of {database} for lack of memory, at its limit of {limit_mb:,.0f} MB."
        )
        database.tell("member.killed", f"{cause} It is started again with more room. {way_out}")


def note_tls_files(member: Member, files: TlsFiles | None) -> None:
    loaded = (files.number, certificates.digest_of(files.authorities)) if files else (None, "")
    if loaded != (member.certificate_id, member.trust_digest):
        member.certificate_id, member.trust_digest = loaded
        Member.objects.filter(pk=member.pk).update(certificate=loaded[0], trust_digest=loaded[1])


def observe(deployment: Deployment, thorough: bool = False, part: str = "") -> Observation:
    """`part` narrows it to one of a cluster's."""
    rows, way_in = list(Member.objects.filter(deployment=deployment)), access(deployment)
    if part or not deployment.is_sharded:
        return _observe_part(deployment, way_in, rows, part, thorough)
    names = cluster.in_order(row.part for row in rows)
    with ThreadPoolExecutor(len(names)) as pool:
        parts = pool.map(lambda name: _observe_part(deployment, way_in, rows, name, thorough), names)
        return Observation.of_cluster(dict(zip(names, parts, strict=True)))


def _observe_part(
    deployment: Deployment, way_in: Access, rows: Sequence[Member], part: str, thorough: bool
) -> Observation:
    is_routers = part == cluster.ROUTERS
    subjects = [
        observer.Subject(
            (way_in.router if is_routers else way_in.member)(member.address),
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
    way_in = access(deployment)
    # Of a cluster's routers only the first is used.
    entrances = sorted(deployment.entrances, key=lambda member: member.role != MemberRole.ROUTER)
    return {
        "hosts": [member.address for member in entrances],
        "shard_members": [
            member.address for member in deployment.members.all() if cluster.is_shard(member.part)
        ],
        "replica_set": deployment.replica_set,
        **asdict(way_in),
        "namespace": database.namespace,
        "customer": dict(way_in.user("", database.namespace, user.username, user.password).login),
    }


def silence_limit() -> float:
    """For a process that neither answers nor logs. One that shows signs of life has the whole deadline."""
    return settings.MEMBER_DEADLINE_SECONDS / 5


def await_shutdown(member: Member, since: float) -> Wait:
    """One that hangs can still log connections, so even its logging counts as progress only for an hour."""
    is_logging = mongod_of(member).silent_seconds < settings.MEMBER_DEADLINE_SECONDS / 2
    is_progressing = is_logging and time.time() - since < LONGEST_SHUTDOWN_SECONDS
    return Wait(f"{member} is shutting down", 0, is_progressing)


def stop(member: Member, since: float) -> Wait | None:
    """Gently, for one whose last writes matter. It is killed only once it has long been silent."""
    with (mongod := mongod_of(member)).lock():
        if not (process := mongod.process):
            return None
        if min(time.time() - since, mongod.silent_seconds) > silence_limit():
            return kill(member)
        process.send(signal.SIGTERM)
        return None if process.ends_within(0.5) else await_shutdown(member, since)


def kill(member: Member) -> Wait | None:
    """Call it under the member's lock."""
    if process := mongod_of(member).process:
        process.send(signal.SIGKILL)
        if not process.ends_within(5):
            return Wait(f"{member} has not stopped")
    return None


def server_of(deployment: Deployment) -> Endpoint:
    return members.endpoint(deployment, deployment.members.all()[0].address)


def suspended_in(database: Database) -> list[expiry.Ttl]:
    return [expiry.Ttl(**ttl) for ttl in database.suspended_ttls]
