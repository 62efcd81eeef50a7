"""What an operation borrows: recorded before it is taken, and given back on every ending."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.conf import settings
from django.db import connection
from filelock import FileLock, Timeout
from pymongo.errors import PyMongoError

from provisioning.drivers import canary_data, replication, write_lock
from provisioning.drivers.connections import connected
from provisioning.drivers.jobs import Job
from provisioning.engine.run import Run
from provisioning.models import Deployment, Loan
from provisioning.workflows import members

# Short, and renewed, so that a set whose control plane has died can soon elect anyone again.
FREEZE_SECONDS = 20
# With the default 2 s, members take 0.5 s to find a sync source after about a third of stepdowns.
FAST_HEARTBEAT_MILLISECONDS = 200


class NotReturned(Exception):
    """The set is in no state to take a loan back. Asking again later is safe."""


@contextmanager
def lock(deployment: Deployment, timeout: float = 30) -> Iterator[None]:
    """Keeps upkeep from giving back what the next operation is just borrowing, perhaps on another host."""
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


def thaw(deployment: Deployment, addresses: Iterable[str]) -> None:
    for address in addresses:
        # A primary is not frozen, a restart ends a freeze, and one that we cannot reach runs out.
        with suppress(PyMongoError):
            replication.freeze(members.endpoint(deployment, address), 0)


def thaw_all(deployment: Deployment) -> None:
    thaw(deployment, frozen(deployment))
    Loan.objects.filter(deployment=deployment, kind=Loan.Kind.FREEZE).delete()


def quicken_heartbeats(run: Run, primary: str) -> None:
    deployment = run.operation.deployment
    endpoint = members.endpoint(deployment, primary)
    if not _loan(deployment, Loan.Kind.HEARTBEATS):
        _record(run, Loan.Kind.HEARTBEATS, milliseconds=replication.heartbeat_interval(endpoint))
    replication.set_heartbeat_interval(endpoint, FAST_HEARTBEAT_MILLISECONDS)


def canary_of(deployment: Deployment) -> Job:
    """It runs on the roll's home: see `Roll.home`."""
    return Job(settings.HOME.jobs / f"canary-{deployment.pk}")


def start_canary(run: Run, addresses: list[str]) -> None:
    deployment = run.operation.deployment
    _record(run, Loan.Kind.CANARY)
    canary_of(deployment).discard()
    canary_of(deployment).start(
        "provisioning.jobs.canary",
        addresses=addresses,
        replica_set=deployment.replica_set,
        key=deployment.key,
        # Longer than any one move, after which the roll looks at it again.
        patience=4 * settings.MEMBER_DEADLINE_SECONDS + 60,
    )


def record_write_lock(run: Run, address: str) -> None:
    """A backup's job takes it, and gives it back by itself unless it is killed."""
    _record(run, Loan.Kind.WRITE_LOCK, address=address)


def return_write_lock(deployment: Deployment) -> None:
    if loan := _loan(deployment, Loan.Kind.WRITE_LOCK):
        try:
            write_lock.unlock(members.endpoint(deployment, loan.details["address"]))
        except write_lock.StillLocking as error:
            raise NotReturned(error) from None
        loan.delete()


def give_back(deployment: Deployment) -> None:
    return_write_lock(deployment)
    thaw_all(deployment)
    canary_of(deployment).discard()
    if not (loans := list(Loan.objects.filter(deployment=deployment))):
        return
    if not (primary := members.observe(deployment).primary):
        raise NotReturned("there is no primary")
    endpoint = members.endpoint(deployment, primary.address)
    for loan in sorted(loans, key=lambda loan: loan.kind != Loan.Kind.HEARTBEATS):
        if loan.kind == Loan.Kind.HEARTBEATS:
            replication.set_heartbeat_interval(endpoint, loan.details["milliseconds"])
        else:
            with connected(endpoint) as client:
                canary_data.clear(client)
        loan.delete()
