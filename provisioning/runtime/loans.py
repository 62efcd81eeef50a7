"""Temporary changes that an operation makes: recorded first, and undone however it ends."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q
from django.utils import timezone
from filelock import FileLock, Timeout
from pymongo.errors import PyMongoError

from provisioning.domain import cluster, heartbeats
from provisioning.domain.observation import Observation
from provisioning.drivers import (
    canary_data,
    checkpoints,
    contents,
    replication,
    sharding,
    staging,
    write_lock,
)
from provisioning.drivers.connections import Endpoint, connected, listens
from provisioning.drivers.jobs import Job
from provisioning.engine.run import Run
from provisioning.models import Deployment, Loan
from provisioning.models.operations import UNFINISHED
from provisioning.runtime import members

# Short, and renewed, so that a set whose control plane has died can soon elect anyone again.
FREEZE_SECONDS = 20
# A heartbeat loan is keyed by the cluster's part. This is the key outside a cluster.
ONLY_SET = "milliseconds"
# By then the host of an operation that was ended from outside has stopped its job.
JOB_STOPPED = timedelta(minutes=1)


class NotReleased(OSError):
    """The set is in no state to have a loan released. Trying again later is safe."""


@contextmanager
def lock(deployment: Deployment, timeout: float = 30) -> Iterator[None]:
    """Locks a deployment's loans across hosts, so that cleanup does not release one that is being taken."""
    name = f"loans-{deployment.pk}.lock"
    if connection.vendor != "postgresql":
        with FileLock(settings.HOME.run / name, timeout=timeout):
            yield
        return
    number, deadline = deployment.pk.int >> 65, time.monotonic() + timeout
    while not _select("pg_try_advisory_lock", number):
        if time.monotonic() >= deadline:
            raise Timeout(name)
        time.sleep(0.05)
    try:
        yield
    finally:
        _select("pg_advisory_unlock", number)


def _select(function: str, number: int) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(%s)", [number])
        return cursor.fetchone()[0]


def _loan(deployment: Deployment, kind: Loan.Kind) -> Loan | None:
    return Loan.objects.filter(deployment=deployment, kind=kind).first()


def _record(run: Run, kind: Loan.Kind, **details: Any) -> None:
    with run.fenced():
        Loan.objects.update_or_create(
            deployment=run.operation.deployment, kind=kind, defaults={"details": details}
        )


def frozen(deployment: Deployment) -> set[str]:
    loan = _loan(deployment, Loan.Kind.FREEZE)
    return set(loan.details["addresses"]) if loan else set()


def freeze(run: Run, addresses: Iterable[str]) -> None:
    deployment, addresses = run.operation.deployment, set(addresses)
    if not addresses <= (already := frozen(deployment)):
        _record(run, Loan.Kind.FREEZE, addresses=sorted(already | addresses))
    for address in addresses:
        replication.freeze(members.endpoint(deployment, address), FREEZE_SECONDS)


def unfreeze(deployment: Deployment, addresses: Iterable[str]) -> None:
    for address in addresses:
        # A primary is not frozen, a restart ends a freeze, and one that we cannot reach runs out.
        with suppress(PyMongoError):
            replication.freeze(members.endpoint(deployment, address), 0)


def unfreeze_all(deployment: Deployment) -> None:
    unfreeze(deployment, frozen(deployment))
    Loan.objects.filter(deployment=deployment, kind=Loan.Kind.FREEZE).delete()


def shorten_heartbeat_interval(run: Run, primary: str, part: str = "") -> None:
    deployment = run.operation.deployment
    endpoint = members.endpoint(deployment, primary)
    loan, name = _loan(deployment, Loan.Kind.HEARTBEATS), part or ONLY_SET
    if name not in (owed := loan.details if loan else {}):
        _record(run, Loan.Kind.HEARTBEATS, **owed | {name: replication.heartbeat_interval(endpoint)})
    replication.set_heartbeat_interval(endpoint, heartbeats.FAST_MILLISECONDS)


def canary_job(deployment: Deployment) -> Job:
    """Returns the canary job, which runs on the host that coordinates the rolling restart."""
    return Job(settings.HOME.jobs / f"canary-{deployment.pk}")


def canary_shards(deployment: Deployment) -> list[str]:
    """Lists the shards that have joined.

    A write for any other would make its database on another shard, and it could never join.
    """
    unfinished = deployment.unfinished_shard
    return [shard for shard in deployment.shards if shard != unfinished]


def record_canary(run: Run) -> None:
    _record(run, Loan.Kind.CANARY)


def record_paused_checkpoints(run: Run, address: str, usual_seconds: float) -> None:
    """Records that a backup job pauses a member's checkpoints. It resumes them itself unless it is killed."""
    with lock(run.operation.deployment):
        loan = _loan(run.operation.deployment, Loan.Kind.CHECKPOINTS)
        _record(run, Loan.Kind.CHECKPOINTS, **(loan.details if loan else {}) | {address: usual_seconds})


def release_checkpoints(deployment: Deployment) -> None:
    if loan := _loan(deployment, Loan.Kind.CHECKPOINTS):
        for address, seconds in loan.details.items():
            checkpoints.resume(members.endpoint(deployment, address), seconds)
        loan.delete()


def release_write_lock(deployment: Deployment) -> None:
    """Releases the lock of a backup in format 1, which may have been running at an upgrade."""
    if loan := _loan(deployment, Loan.Kind.WRITE_LOCK):
        try:
            write_lock.unlock(members.endpoint(deployment, loan.details["address"]))
        except write_lock.StillLocking as error:
            raise NotReleased(error) from None
        loan.delete()


def stop_balancer(run: Run) -> bool:
    """Stops the balancer, and returns whether it is idle.

    An earlier operation's loan stays, since that has the original setting.
    """
    deployment = run.operation.deployment
    router = members.leader(deployment, cluster.ROUTERS)
    with lock(deployment):
        is_on = sharding.balancer(router).is_on
        if not _loan(deployment, Loan.Kind.BALANCER):
            _record(run, Loan.Kind.BALANCER, was_on=is_on)
        if is_on:
            run.lease.renew()
            sharding.switch_balancer(router, False)
    return not sharding.balancer(router).is_at_work


def must_restart_balancer(deployment: Deployment) -> bool:
    loan = _loan(deployment, Loan.Kind.BALANCER)
    return bool(loan and loan.details["was_on"])


def release_balancer(deployment: Deployment) -> None:
    if loan := _loan(deployment, Loan.Kind.BALANCER):
        if loan.details["was_on"]:
            sharding.switch_balancer(members.leader(deployment, cluster.ROUTERS), True)
        loan.delete()


def _release_history(deployment: Deployment) -> None:
    """Releases the longer snapshot history of a cluster's backup in format 1."""
    if loan := _loan(deployment, Loan.Kind.HISTORY):
        for address, seconds in loan.details.items():
            if listens(address):  # Otherwise its next start does it.
                sharding.keep_history(members.endpoint(deployment, address), seconds)
        loan.delete()


def _staging_prefix(operation_id: str) -> str:
    return f"changeover_restoring_{UUID(operation_id).hex[:12]}_"


def record_staging(run: Run) -> str:
    """Records that a restore makes temporary collections, and returns the prefix of their names.

    The sandboxes of a server share the loan. By operation it has the sandbox's namespace, or "" for all.
    """
    operation, database = run.operation, run.operation.database
    with run.fenced():
        rows = Loan.objects.select_for_update(no_key=True)
        loan, _ = rows.get_or_create(deployment=operation.deployment, kind=Loan.Kind.STAGING)
        loan.details[str(operation.pk)] = database.namespace if database.is_sandbox else ""
        loan.save()
    return _staging_prefix(str(operation.pk))


def release_staging(deployment: Deployment, operation_id: str) -> bool:
    """Drops an operation's temporary collections, and returns whether none is left or can come back."""
    loan = _loan(deployment, Loan.Kind.STAGING)
    if not loan or operation_id not in loan.details:
        return True
    server, sandbox = members.writable(deployment), loan.details[operation_id]
    databases = [sandbox] if sandbox else contents.databases(server)
    if not staging.discard(server, databases, _staging_prefix(operation_id)):
        return False
    with transaction.atomic():
        if loan := Loan.objects.select_for_update(no_key=True).filter(pk=loan.pk).first():
            loan.details.pop(operation_id, None)
            loan.save()
            if not loan.details:
                loan.delete()
    return True


def release_ended_staging(deployment: Deployment) -> None:
    if loan := _loan(deployment, Loan.Kind.STAGING):
        at_work = Q(state__in=UNFINISHED) | Q(finished_at__gt=timezone.now() - JOB_STOPPED)
        busy = deployment.operations.filter(at_work, pk__in=list(loan.details)).values_list("pk", flat=True)
        for operation_id in loan.details.keys() - set(map(str, busy)):
            release_staging(deployment, operation_id)


def release(deployment: Deployment, is_resting: bool = False) -> None:
    """Releases all loans but the staging, which may be that of a sandbox's running restore.

    In a pause the balancer stays stopped, since members can differ in version.
    """
    release_write_lock(deployment)
    release_checkpoints(deployment)
    unfreeze_all(deployment)
    canary_job(deployment).discard()
    try:
        if deployment.is_sharded and not is_resting:
            release_balancer(deployment)
    finally:
        _release_history(deployment)
    if not (loans := list(deployment.loans.exclude(kind__in=[Loan.Kind.BALANCER, Loan.Kind.STAGING]))):
        return
    seen = members.observe(deployment)
    for loan in sorted(loans, key=lambda loan: loan.kind != Loan.Kind.HEARTBEATS):
        if loan.kind == Loan.Kind.HEARTBEATS:
            for name, milliseconds in loan.details.items():
                primary = _primary(deployment, seen.parts.get(name, seen))
                replication.set_heartbeat_interval(primary, milliseconds)
        else:
            with connected(_primary(deployment, seen)) as client:
                canary_data.clear(client, canary_shards(deployment))
        loan.delete()


def _primary(deployment: Deployment, seen: Observation) -> Endpoint:
    if not seen.primary:
        raise NotReleased("there is no primary")
    return members.endpoint(deployment, seen.primary.address)
