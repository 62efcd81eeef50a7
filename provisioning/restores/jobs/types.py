"""The arguments and result of the clone job."""

from msgspec import Struct

from provisioning.backups.jobs.types import RecoveryArgs
from provisioning.domain.cluster import ShardKey
from provisioning.drivers.expiry import Ttl
from provisioning.drivers.job_types import DatabaseAccess, JobType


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


CLONE = JobType("clone", f"{__package__}.clone", CloneArgs, CloneResult)
