"""MongoDB's fsync lock. It outlives the client that took it, and ends only with an unlock or the process."""

from typing import NamedTuple

from pymongo.errors import OperationFailure

from provisioning.drivers.connections import Document, Endpoint, command, connected, listens
from provisioning.drivers.current_op import current_ops

ILLEGAL_OPERATION = 20


class StillLocking(Exception):
    """A request for the lock is on its way, so an unlock now would not be the last word."""


class Write(NamedTuple):
    namespace: str
    # It waits for the lock, and so cannot finish.
    is_blocked: bool


def lock(endpoint: Endpoint, seconds: float, acquire_seconds: float = 0) -> None:
    """Take the lock. It waits for open transactions, with every other write behind it."""
    # MongoDB heeds the limit only with `forBackup`.
    limit = {"forBackup": True, "fsyncLockAcquisitionTimeoutMillis": round(1000 * acquire_seconds)}
    command(endpoint, {"fsync": 1, "lock": True} | (limit if acquire_seconds else {}), seconds)


def is_locked(endpoint: Endpoint) -> bool:
    return bool(command(endpoint, {"currentOp": 1, "opid": -1}).get("fsyncLock"))


def writes_in_doubt(endpoint: Endpoint) -> list[Write]:
    """Return the applications' writes on a locked member that may have applied something."""
    match = {
        "active": True,
        "effectiveUsers.0": {"$exists": True},
        "effectiveUsers.user": {"$ne": "__system"},
    }
    fields = ("ns", "waitingForLock", "flowControlStats", "lockStats.Global", "command.commitTransaction")
    with connected(endpoint) as client:
        ops = current_ops(client, match, fields)
    return [
        Write(op.get("ns", "").removesuffix(".$cmd"), bool(op.get("waitingForLock")))
        for op in ops
        if _may_have_applied(op)
    ]


def _may_have_applied(op: Document) -> bool:
    # Each request for a write lock takes a ticket. Unlike `lockStats`, they add up over a bulk's statements.
    tickets = op.get("flowControlStats", {}).get("acquireCount", 0)
    locks = op.get("lockStats", {}).get("Global", {}).get("acquireCount", {}).get("w", 0)
    if "commitTransaction" in op.get("command", {}):
        return True
    # It counts a lock that it waits for. From 7.0 on it may be queueing before that, with only its ticket.
    return tickets > 1 or (locks > 0 and not (op.get("waitingForLock") and tickets == locks == 1))


def unlock(endpoint: Endpoint) -> bool:
    """Release the fsync lock, and return whether it was locked."""
    if not listens(endpoint.address):
        return False
    with connected(endpoint, 30) as client:
        if current_ops(client, {"command.fsync": 1}):
            raise StillLocking(f"{endpoint.address} is still taking its write lock")
        try:
            while client.admin.command("fsyncUnlock")["lockCount"]:
                pass
        except OperationFailure as error:
            if error.code != ILLEGAL_OPERATION and "not locked" not in str(error):
                raise
            return False
    return True
