"""A running index build, seen from outside. Its thread belongs to no user, so a customer cannot see it."""

import time
from contextlib import suppress

from pymongo.database import Database as MongoDatabase
from pymongo.errors import OperationFailure

from insights.indexes.counters import counters_in
from provisioning.drivers.connections import Client, Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops

TIMEOUT_SECONDS = 20
_PHASES = {"scanning collection": "Reading documents", "inserting keys": "Writing keys"}


def progress_of(primary: Endpoint, namespace: str, collection: str, name: str) -> Document:
    """Return a build's `phase`, with `done` and `total` while they can be measured."""
    match = {"ns": f"{namespace}.{collection}", "command.indexes.name": name, "connectionId": None}
    with connected(primary) as client:
        # A build that waits for the other members counts as idle.
        build = next(iter(_running(client, match, idleConnections=True)), None)
    if not build:
        return {"phase": "Starting"}
    phase = next((phase for mark, phase in _PHASES.items() if mark in build.get("msg", "")), None)
    if not (phase and build.get("progress", {}).get("total")):
        return {"phase": "Catching up with writes, and waiting for every voting member"}
    done, total = int(build["progress"]["done"]), int(build["progress"]["total"])
    return {"phase": phase, "done": min(done, total), "total": total}


def share_of(seen: Document) -> float:
    """Return how much of a build is done, from a `progress_of` that has a `total`. Its phases count alike."""
    return (list(_PHASES.values()).index(seen["phase"]) + seen["done"] / seen["total"]) / len(_PHASES)


def abort(db: MongoDatabase[Document], collection: str, name: str, comment: str) -> bool:
    """Abort a build, as the user that started it. Returns False if the index is ready after all."""
    # A command that only waits for the build would begin another.
    sent = {"command.comment": comment, "connectionId": {"$ne": None}}
    while waiting := _running(db.client, sent, allUsers=False):
        for command in waiting:
            with suppress(OperationFailure):  # It has just ended.
                db.client.admin.command("killOp", op=command["opid"])
        time.sleep(0.05)
    index = next((c for c in counters_in(db, [collection]) if c.spec["name"] == name), None)
    if index and index.is_building:
        db.command("dropIndexes", collection, index=name)
    return not index or index.is_building


def _running(client: Client, match: Document, **scope: bool) -> list[Document]:
    return current_ops(client, match, ("opid", "msg", "progress"), localOps=False, **scope)
