"""The arguments and result of the jobs that copy a backup's data into a running database."""

from msgspec import Struct

from provisioning.backups.jobs.types import RecoveryArgs
from provisioning.domain.cluster import ShardKey
from provisioning.drivers.expiry import Ttl
from provisioning.drivers.job_types import DatabaseAccess, JobType
from provisioning.drivers.staging import Staged


class CloneArgs(RecoveryArgs):
    target: DatabaseAccess
    quota_bytes: int | None
    shard_keys: dict[str, ShardKey] | None
    pauses_expiry: bool
    is_restore: bool


class CloneResult(Struct):
    checked: str
    has_ttls: bool = False
    suspended_ttls: list[Ttl] = []


class StageArgs(RecoveryArgs):
    target: DatabaseAccess
    collections: list[str]
    suffix: str
    # Of the temporary names.
    prefix: str
    quota_bytes: int | None
    shard_keys: dict[str, ShardKey] | None


class StageResult(Struct):
    staged: list[Staged]
    checked: str
    notes: list[str]


STAGE = JobType("stage_collections", f"{__package__}.stage", StageArgs, StageResult)
CLONE = JobType("clone", f"{__package__}.clone", CloneArgs, CloneResult)
