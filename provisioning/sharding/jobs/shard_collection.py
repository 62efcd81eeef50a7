"""Shards a collection. The index on its key can take hours to build."""

from provisioning.drivers import job_context, sharding
from provisioning.drivers.job_context import JobContext
from provisioning.sharding.jobs.types import SHARD_COLLECTION, ShardArgs, ShardResult


def shard(context: JobContext[ShardArgs]) -> ShardResult:
    args, place = context.args, context.args.target.as_system
    context.begin("shard", f"Index the shard key, and shard {args.collection}")
    with place.client() as client:
        sharding.shard_collection(client, place.namespace, args.collection, args.key)
    return ShardResult()


if __name__ == "__main__":
    job_context.main(SHARD_COLLECTION, shard)
