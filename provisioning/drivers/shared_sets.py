"""What a sandbox can use of a replica set beyond its own data: the oplog, snapshots and pre-images."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import pymongo
from bson import Timestamp

from provisioning.domain.limits import BACKUP_HISTORY_SECONDS, SHARED_HISTORY_SECONDS
from provisioning.drivers.connections import APP_NAME, Client, Document, Endpoint, new_client
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.listings import list_collections
from provisioning.drivers.sharding import HISTORY

IMAGES = "changeStreamPreAndPostImages"


def oplog_bytes(client: Client, after: Timestamp, until: Timestamp) -> dict[str, int]:
    """Returns the bytes that inserts and updates have added to the oplog, by database."""
    # A transaction is one entry, and a sandbox's has only its own writes.
    namespace = {"$cond": [{"$eq": ["$op", "c"]}, {"$first": "$o.applyOps.ns"}, "$ns"]}
    pipeline: list[Document] = [
        {"$match": {"ts": {"$gt": after, "$lte": until}, "op": {"$in": ["i", "u", "c"]}}},
        {"$group": {"_id": {"$first": {"$split": [namespace, "."]}}, "n": {"$sum": {"$bsonSize": "$$ROOT"}}}},
    ]
    return {row["_id"]: row["n"] for row in client.local["oplog.rs"].aggregate(pipeline) if row["_id"]}


def turn_off_images(client: Client, namespace: str) -> bool:
    """Returns whether any collection had them."""
    found = list(list_collections(client[namespace], {f"options.{IMAGES}.enabled": True}))
    for entry in found:
        client[namespace].command({"collMod": entry["name"], IMAGES: {"enabled": False}})
    return bool(found)


def reader_name(key: str) -> str:
    """A client of this name has the member keep its history while it is connected. No customer knows it."""
    return f"{APP_NAME}-snapshot-{hashlib.sha256(f'snapshot {key}'.encode()).hexdigest()[:16]}"


def fit_history(client: Client, marker: str) -> None:
    readers = {"appName": marker}
    is_read = bool(current_ops(client, readers, ["type"], idleConnections=True))
    client.admin.command(
        {"setParameter": 1, HISTORY: BACKUP_HISTORY_SECONDS if is_read else SHARED_HISTORY_SECONDS}
    )


@contextmanager
def keeping_history(primary: Endpoint, key: str) -> Iterator[None]:
    marker = reader_name(key)
    with new_client(primary, marker) as client:
        with pymongo.timeout(20):
            fit_history(client, marker)
        yield
