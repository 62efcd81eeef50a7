"""MongoDB's fsync lock. It outlives the client that took it, and ends only with an unlock or the process."""

from pymongo.errors import OperationFailure

from provisioning.drivers.connections import Document, Endpoint, command, connected, listens

ILLEGAL_OPERATION = 20


class StillLocking(Exception):
    """A request for the lock is on its way, so an unlock now would not be the last word."""


def lock(endpoint: Endpoint, seconds: float) -> None:
    command(endpoint, {"fsync": 1, "lock": True}, seconds)


def unlock(endpoint: Endpoint) -> bool:
    """Whether it was locked."""
    if not listens(endpoint.address):
        return False
    requests: list[Document] = [{"$currentOp": {"allUsers": True}}, {"$match": {"command.fsync": 1}}]
    with connected(endpoint, 30) as client:
        if list(client.admin.aggregate(requests)):
            raise StillLocking(f"{endpoint.address} is still taking its write lock")
        try:
            while client.admin.command("fsyncUnlock")["lockCount"]:
                pass
        except OperationFailure as error:
            if error.code != ILLEGAL_OPERATION and "not locked" not in str(error):
                raise
            return False
    return True
