"""What changes slowly or is costly to ask, and so is not asked in every sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pymongo.errors import PyMongoError

from insights.readings import DatabaseSize
from provisioning.domain.grants import CANARY_PREFIX
from provisioning.drivers.connections import Client, Endpoint, connected

TIMEOUT_SECONDS = 5
SIZES_TIMEOUT_SECONDS = 30
INTERNAL_DATABASES = {"admin", "config", "local"}
MAX_DATABASES = 1000
# The oplog is cut in chunks of up to a tenth of its size, so a full one is not always at its maximum.
OPLOG_FULL_SHARE = 0.85

Found = TypeVar("Found")


@dataclass(frozen=True)
class Disk:
    used: int
    total: int


def ask(
    endpoint: Endpoint, question: Callable[[Client], Found], timeout: float = TIMEOUT_SECONDS
) -> Found | None:
    """Return a member's answer to `question`, or None on failure. Only its sample judges its health."""
    try:
        with connected(endpoint, timeout) as client:
            return question(client)
    except (PyMongoError, KeyError):
        return None


def cores(client: Client) -> int:
    system = client.admin.command("hostInfo")["system"]
    available = system.get("numCoresAvailableToProcess", 0)
    return available if available > 0 else system["numCores"]


def oplog_is_full(client: Client) -> bool:
    stages: list[dict[str, Any]] = [
        {"$collStats": {"storageStats": {}}},
        {"$project": {"size": "$storageStats.size", "limit": "$storageStats.maxSize"}},
    ]
    return any(
        stats["size"] >= OPLOG_FULL_SHARE * stats["limit"]
        for stats in client.local["oplog.rs"].aggregate(stages)
    )


def disk(client: Client) -> Disk:
    stats = client.admin.command("dbStats")
    return Disk(int(stats["fsUsedSize"]), int(stats["fsTotalSize"]))


def sizes(client: Client) -> tuple[DatabaseSize, ...] | None:
    found = set(client.list_database_names()) - INTERNAL_DATABASES
    names = sorted(name for name in found if not name.startswith(CANARY_PREFIX))
    # The total of some of the databases would be taken for the total of all.
    return tuple(_size(client, name) for name in names) if len(names) <= MAX_DATABASES else None


def _size(client: Client, name: str) -> DatabaseSize:
    stats = client[name].command("dbStats")
    return DatabaseSize(name, int(stats["dataSize"]), int(stats["storageSize"]), int(stats["indexSize"]))
