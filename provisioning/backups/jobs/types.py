"""The arguments and results of the jobs that take or open a backup."""

from datetime import datetime
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from provisioning.drivers.access_args import AccessArgs
from provisioning.drivers.contents import Listing
from provisioning.drivers.expiry import Ttl
from provisioning.drivers.job_types import DatabaseAccess, JobType

# The code with which a backup fails when it cannot add to its repository.
REPOSITORY_DAMAGED = "repository_damaged"


class BackupArgs(AccessArgs):
    member: str
    # Empty unless the member runs.
    address: str
    # Empty unless it runs in a replica set.
    primary: str
    # Only for a sandbox, which is dumped.
    source: DatabaseAccess | None
    namespace: str
    version: str
    # The backup's id, which tags its snapshot, and the repository's folder in the store.
    backup: str
    repository: str
    # The member's usual time between checkpoints.
    checkpoint_seconds: float
    spare_mb: int


class BackupResult(Struct):
    """Values for the backup's row. Those that this kind of backup cannot know are unset."""

    consistent_at: str
    file_bytes: int = 0
    stored_bytes: int = 0
    sha256: str = ""
    fcv: str | UnsetType = UNSET
    collections: Listing | UnsetType = UNSET
    position: int | UnsetType | None = UNSET
    locked_seconds: float | UnsetType = UNSET
    # For the timeline, not the row.
    checked: str | UnsetType = UNSET


# A stored piece of the oplog: its name, SHA-256 and last position.
Slice = tuple[str, str, int]


class FollowArgs(AccessArgs):
    addresses: list[str]
    position: int
    # In the store.
    folder: str


class FollowResult(Struct):
    slices: list[Slice] = []
    stored_bytes: int = 0


class StoredBackup(Struct):
    folder: str
    sha256: str
    version: str
    fcv: str
    options: dict[str, Any]
    is_replicated: bool
    collections: Listing
    file_bytes: int
    position: int | None
    namespace: str
    suspended_ttls: list[Ttl]
    # Empty for format 1.
    repository: str = ""
    # Of a cluster's backup.
    part: str = ""


class Cut(Struct):
    """Where the replay of a cluster's part ends. See rules/cut.py."""

    # The backup's own cluster time.
    earliest: int
    # To a later time: for each part, the slices around that time, and the position that they follow.
    edges: list[tuple[int, list[Slice]]] = []
    # To a later time: how many of the replay's slices are the backup's own. What those hold beyond
    # `earliest` is passed over, since a cluster that was recovered to that time has gone another way.
    own_slices: int = 0


class Replay(Struct):
    until: datetime
    slices: list[Slice]
    stored_bytes: int
    # The versions that may be needed, and when the deployment settled on which.
    programs: list[str]
    changes: list[tuple[datetime, str]]
    # The version and options that the restored server ends on.
    version: str
    options: dict[str, Any]
    cut: Cut | None = None
    # It replays all of the slices, which end before `until`.
    is_to_end: bool = False


class RecoveryArgs(Struct, kw_only=True):
    backup: StoredBackup
    replay: Replay | None
    memory_mb: int
    spare_mb: int
    # By name, if the backup is of a whole cluster. It then has no files of its own.
    parts: dict[str, tuple[StoredBackup, Replay]] = {}

    @property
    def has_later_time(self) -> bool:
        """Whether a whole backup is restored to a time after its own."""
        return bool(self.replay) or any(replay.cut and replay.cut.edges for _, replay in self.parts.values())


class RestoreTarget(Struct):
    replica_set: str
    oplog_mb: int
    # The address and replica set configuration of each member.
    members: list[tuple[str, dict[str, Any]]]
    folders: list[str]
    # For a cluster's part: each restored part as "set/host:port,...".
    sets: dict[str, str] = {}


class RestoreArgs(RecoveryArgs):
    target: RestoreTarget | None = None
    only_open: bool = False


class RestoreResult(Struct):
    checked: str
    version: str
    options: dict[str, Any]
    has_ttls: bool = False


class DrillResult(Struct, omit_defaults=True):
    checked: str = ""
    # The position from which the oplog cannot be replayed, and why.
    unreplayable: int | None = None
    cause: str = ""


class DownloadResult(Struct):
    folder: str
    parts_sha256: str
    sha256: str
    bytes: int


BACKUP = JobType("backup", f"{__package__}.backup", BackupArgs, BackupResult)
SANDBOX_BACKUP = JobType("sandbox_backup", f"{__package__}.sandbox_backup", BackupArgs, BackupResult)
FOLLOW = JobType("follow", f"{__package__}.follow", FollowArgs, FollowResult)
RESTORE = JobType("restore", f"{__package__}.restore", RestoreArgs, RestoreResult)
DRILL = JobType("drill", f"{__package__}.drill", RecoveryArgs, DrillResult)
DOWNLOAD = JobType("download", f"{__package__}.download", RecoveryArgs, DownloadResult)
