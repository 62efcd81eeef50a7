"""How much a member and a sandbox may use."""

import math
from dataclasses import dataclass
from enum import StrEnum

from provisioning.domain.text import megabytes

# The kernel's limit, as a multiple of the plan's memory.
BURST = 2
# The multiple that the watchdog may raise it to, while killed operations free their memory.
EMERGENCY_BURST = 4
# The limits follow from these costs, in MB beyond the cache, as `python -m benchmarks.costs` measures them:
#
#                                               6.0.16  7.0.34  8.0.23  8.3.7
#   an idle member                                93     104     110     133
#   a collection with its index on _id             0.14    0.16    0.20    0.24
#   a further index                                0.08    0.08    0.12    0.15
#   a connection                                   0.07    0.07    0.07    0.07
#   a sort of 200 MB, which spills at 32 MB       30      28      38      38
#   an open transaction that has written 1 MB      1.2     1.2     1.2     1.2
#
# Each collection and each index is a file. An open one takes about this much memory, and a descriptor.
FILE_MB = 0.1
FILES_PER_MB = 8
FEWEST_CONNECTIONS, CONNECTIONS_PER_MB = 4000, 2

SANDBOX_COLLECTIONS = 100
# Each collection's index on _id counts.
SANDBOX_INDEXES = 300
SANDBOX_CONNECTIONS = 100
SANDBOX_OPERATION_SECONDS = 60
# What is dropped stays on disk for a while, so a sandbox may add its quota only once in this time.
# A replica set keeps what was dropped or overwritten for as long as snapshots may read it.
SHARED_HISTORY_SECONDS, BACKUP_HISTORY_SECONDS = 5, 3600
SANDBOX_CHURN_SECONDS = 10
# Even nearly empty files add up to this.
SMALLEST_FILES_BYTES = 64 * 2**20
# A shared server gets no new sandboxes once it has reached this share of its file limit.
CROWDED_SHARE = 0.75


def memory_limit_mb(memory_mb: int) -> int:
    return BURST * memory_mb


def start_limit_mb(memory_mb: int, files: int, killed_at_mb: float, host_mb: int) -> int:
    """Returns the memory limit for a start, when recovery may open every file.

    A member that was killed for memory gets twice its last limit, as far as the host has it.
    """
    needed = max(memory_mb + 1.5 * FILE_MB * files, 2 * killed_at_mb)
    return max(memory_limit_mb(memory_mb), math.ceil(min(needed, host_mb)))


def connection_limit(memory_mb: int, descriptors: int) -> int:
    return min(max(FEWEST_CONNECTIONS, CONNECTIONS_PER_MB * memory_mb), descriptors // 5)


def file_limit(memory_mb: int, descriptors: int) -> int:
    """Returns how many collections and indexes a member can hold.

    WiredTiger ends the process when it cannot open a file, so descriptors are reserved for connections.
    """
    spare = min(500, descriptors // 10)
    return min(FILES_PER_MB * memory_mb, descriptors - connection_limit(memory_mb, descriptors) - spare)


class Restriction(StrEnum):
    """Why a database's users may do less than usual."""

    NONE = ""
    QUOTA = "quota"
    SPACE = "space"
    DISK = "disk"
    COLLECTIONS = "collections"
    INDEXES = "indexes"
    FILES = "files"
    # No limit: a migration holds all writes until its cutover. Only imports/gate.py sets and lifts it.
    MIGRATION = "migration"

    @property
    def stops_growth(self) -> bool:
        """Whether inserts and updates are refused. The others only stop new collections and indexes."""
        return self in (Restriction.QUOTA, Restriction.SPACE, Restriction.DISK)


@dataclass(frozen=True)
class Usage:
    """One sandbox's use of its shared server."""

    stored_bytes: int
    collections: int
    indexes: int
    # Free space on its server's disk.
    free_bytes: int
    # The size of its files, including the space that deleted documents left in them.
    file_bytes: int = 0


@dataclass(frozen=True)
class SharedServer:
    files: int
    file_limit: int
    places: int
    # What has to stay free on its disk.
    reserve_bytes: int

    def has_no_room_for(self, usage: Usage) -> bool:
        """Whether the sandbox may add no file. The last files are kept for sandboxes below an equal share."""
        is_large = (usage.collections + usage.indexes) * self.places > self.file_limit
        return 0 < self.file_limit * (CROWDED_SHARE if is_large else 1) <= self.files


def sandbox_restriction(usage: Usage, quota_bytes: int, server: SharedServer) -> Restriction:
    reached = {
        Restriction.QUOTA: usage.stored_bytes > quota_bytes,
        Restriction.SPACE: usage.file_bytes > max(1.5 * quota_bytes, SMALLEST_FILES_BYTES),
        Restriction.DISK: usage.free_bytes < server.reserve_bytes,
        Restriction.COLLECTIONS: usage.collections >= SANDBOX_COLLECTIONS,
        Restriction.INDEXES: usage.indexes >= SANDBOX_INDEXES,
        Restriction.FILES: server.has_no_room_for(usage),
    }
    return next((restriction for restriction, holds in reached.items() if holds), Restriction.NONE)


def explain(restriction: Restriction, is_sandbox: bool, quota_bytes: int | None) -> str:
    """Returns a restriction's message: its cause, what is refused, and how to lift it."""
    no_writes = "Inserts and updates are refused (error 13, Unauthorized)"
    nothing_new = "New collections and indexes are refused (error 13, Unauthorized)"
    drop = "Drop some, or clone it to a dedicated plan."
    if restriction == Restriction.FILES and not is_sandbox:
        return (
            f"The database has as many collections and indexes as its members can hold. {nothing_new}. "
            "Change to a larger plan, or drop some and wait five minutes."
        )
    return {
        Restriction.QUOTA: f"The sandbox is over its quota of {megabytes(quota_bytes or 0)}. {no_writes}. "
        "Delete documents, or drop collections or indexes.",
        Restriction.SPACE: "The sandbox's files are 1.5 times its quota, because deleted documents left "
        f"unused space in them. {no_writes} while the files are compacted. If that lasts, drop a collection.",
        Restriction.DISK: f"The shared server's disk is nearly full. {no_writes} until it has room.",
        Restriction.COLLECTIONS: f"The sandbox has reached its limit of {SANDBOX_COLLECTIONS} collections. "
        f"{nothing_new}. {drop}",
        Restriction.INDEXES: f"The sandbox has reached its limit of {SANDBOX_INDEXES} indexes. "
        f"{nothing_new}. {drop}",
        Restriction.FILES: "The shared server has as many collections and indexes as it can hold. "
        f"{nothing_new}. Clone the sandbox to a dedicated plan, or ask an operator.",
        Restriction.MIGRATION: "This database is the target of a live migration that has not been cut over. "
        "Every user can read, and all writes are refused (error 13, Unauthorized).",
    }.get(restriction, "")


class Stop(StrEnum):
    """Why the watchdog ended a database's operations or connections, or refused its writes."""

    MEMORY = "memory"
    TIME = "time"
    TEMPORARY_FILES = "temporary_files"
    CONNECTIONS = "connections"
    WRITE_RATE = "write_rate"
    PRE_IMAGES = "pre_images"

    @property
    def explanation(self) -> str:
        ended = "were ended (error 11601, Interrupted, or 43 for a cursor)"
        return {
            Stop.MEMORY: f"The longest-running operations {ended}, because the server was running out "
            "of memory. Run fewer large sorts and aggregations at once, index them, "
            "or use a plan with more memory.",
            Stop.TIME: f"Operations {ended} after a sandbox's time limit of {SANDBOX_OPERATION_SECONDS} s. "
            "Index the query, or clone the sandbox to a dedicated plan.",
            Stop.TEMPORARY_FILES: f"Sorts or groups {ended}, because their temporary files outgrew half of "
            "the quota. Index the query, or clone the sandbox to a dedicated plan.",
            Stop.CONNECTIONS: f"Connections beyond a sandbox's limit of {SANDBOX_CONNECTIONS} were closed. "
            "Share one client in the application, or lower its maxPoolSize.",
            Stop.WRITE_RATE: "Writes were refused (error 13) for some seconds, because they came faster than "
            "a shared server allows. Write more slowly, or clone the sandbox to a dedicated plan.",
            Stop.PRE_IMAGES: "changeStreamPreAndPostImages was turned off, since the images would fill the "
            "shared disk. A change stream that requires them fails (error 47, NoMatchingDocument). "
            "Use fullDocument: updateLookup, or clone the sandbox to a dedicated plan.",
        }[self]
