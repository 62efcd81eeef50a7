"""Moves applications' change streams off a member that is about to stop."""

import time
from contextlib import suppress

from controlplane.processes import Process
from provisioning.drivers import process_control
from provisioning.drivers.connections import Client, Endpoint, connected
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.monitors import NOT_TRACEABLE

# A stream that its application is not reading cannot be moved, and is not waited for any longer.
MOVE_SECONDS = 2
# Members and the oplog's capturer tail `local`.
STREAMS = {"cursor.tailable": True, "ns": {"$not": {"$regex": r"^local\."}}}


def move_away(endpoint: Endpoint, process: Process) -> bool:
    """Makes drivers resume their streams now, and says whether there were any.

    Before it resumes a stream, a driver closes the old cursor, and some wait for a stopped member to do that.
    A network error is one that every driver resumes from. Killing a cursor that is being read is not.
    """
    deadline = time.monotonic() + MOVE_SECONDS
    with connected(endpoint) as client, suppress(*NOT_TRACEABLE):
        found = left = _readers(client)
        while left and time.monotonic() < deadline:
            process_control.close_connections(process, set(left.values()))
            time.sleep(0.1)
            left = {cursor: peer for cursor, peer in _readers(client).items() if cursor in found}
        return bool(found)
    return False


def _readers(client: Client) -> dict[int, str]:
    """By cursor, the address that is reading it; empty between two reads."""
    found = current_ops(client, STREAMS, ["cursor.cursorId", "client"], idleCursors=True)
    return {op["cursor"]["cursorId"]: op.get("client", "") for op in found}
