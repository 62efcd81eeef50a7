"""The arguments and result of the job that gives a deployment's members their files again."""

from typing import Any

from msgspec import Struct

from provisioning.backups.jobs.types import RecoveryArgs
from provisioning.drivers.job_types import JobType


class LostSet(Struct):
    name: str
    oplog_mb: int
    # The address and replica set configuration of each member.
    members: list[tuple[str, dict[str, Any]]]
    # The last that the control plane saw.
    term: int
    # For a cluster's part: its name, and each restored part as "set/host:port,...".
    part: str = ""
    sets: dict[str, str] = {}


class RebuildArgs(Struct):
    # None for a database that has no backup, and comes back empty on `version`.
    source: RecoveryArgs | None
    version: str
    replica_set: LostSet | None
    # The members on this host that get the files.
    folders: list[str]


class RebuildResult(Struct):
    checked: str
    version: str
    options: dict[str, Any]


REBUILD = JobType("rebuild", f"{__package__}.rebuild", RebuildArgs, RebuildResult)
