"""The arguments and result of the job that shards a collection."""

from msgspec import Struct

from provisioning.domain.cluster import ShardKey
from provisioning.drivers.job_types import DatabaseAccess, JobType


class ShardArgs(Struct):
    target: DatabaseAccess
    collection: str
    key: ShardKey


class ShardResult(Struct):
    pass


SHARD_COLLECTION = JobType("shard_collection", f"{__package__}.shard_collection", ShardArgs, ShardResult)
