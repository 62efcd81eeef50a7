"""How much room a member's data and oplog take, by its own account."""

from dataclasses import replace

from provisioning.domain.observation import Footprint
from provisioning.domain.sizes import MEGABYTE
from provisioning.drivers.connections import Client, Endpoint, connected

TIMEOUT_SECONDS = 20


def measure(endpoint: Endpoint, replicated: bool) -> Footprint:
    with connected(endpoint, TIMEOUT_SECONDS) as client:
        databases = client.admin.command("listDatabases")["databases"]
        # A sync copies everything but `local`, which holds the oplog.
        data = sum(database["sizeOnDisk"] for database in databases if database["name"] != "local")
        disk = client.admin.command("dbStats")
        found = Footprint(data / MEGABYTE, (disk["fsTotalSize"] - disk["fsUsedSize"]) / MEGABYTE)
        return _with_oplog(client, found) if replicated else found


def _with_oplog(client: Client, found: Footprint) -> Footprint:
    oplog = client.local["oplog.rs"]
    stats = next(oplog.aggregate([{"$collStats": {"storageStats": {}}}]))
    first = oplog.find_one({}, {"ts": 1}, sort=[("$natural", 1)])
    return replace(
        found,
        oplog_limit_mb=stats["storageStats"]["maxSize"] / MEGABYTE,
        oplog_used_mb=stats["storageStats"]["size"] / MEGABYTE,
        oplog_seconds=stats["localTime"].timestamp() - first["ts"].time if first else 0,
    )
