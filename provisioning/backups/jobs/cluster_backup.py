"""Reads a cluster through a router, as of one moment on every shard, into a scratch server's files."""

from msgspec import structs

from provisioning.backups.jobs import sandbox_backup
from provisioning.backups.jobs.types import CLUSTER_BACKUP, BackupArgs, BackupResult
from provisioning.drivers import job_context, sharding
from provisioning.drivers.job_context import JobContext


def back_up(context: JobContext[BackupArgs]) -> BackupResult:
    assert context.args.source
    source = context.args.source.as_system
    with source.client() as client:
        keys = sharding.keys_in(client, source.namespace)
    context.args.about["shard_keys"] = keys
    return structs.replace(sandbox_backup.back_up(context, at_one_moment=True), shard_keys=keys)


if __name__ == "__main__":
    job_context.main(CLUSTER_BACKUP, back_up)
