"""MongoDB's fsync lock. It outlives the client that took it, and ends only with an unlock or the process."""

from pymongo.errors import OperationFailure

from provisioning.drivers.connections import Endpoint, command, connected, listens
from provisioning.drivers.current_op import current_ops

ILLEGAL_OPERATION = 20


class StillLocking(Exception):
    """A request for the lock is on its way, so an unlock now would not be the last word."""


def lock(endpoint: Endpoint, seconds: float) -> None:
    command(endpoint, {"fsync": 1, "lock": True}, seconds)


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
