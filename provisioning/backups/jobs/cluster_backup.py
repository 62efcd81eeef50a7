"""Reads a cluster through a router, as of one moment on every shard, into a scratch server's files."""

from msgspec import structs

from provisioning.backups.jobs import sandbox_backup
from provisioning.backups.jobs.types import CLUSTER_BACKUP, BackupArgs, BackupResult
from provisioning.domain.grants import is_customers
from provisioning.drivers import contents, job_context, sharding
from provisioning.drivers.job_context import JobContext


def back_up(context: JobContext[BackupArgs]) -> BackupResult:
    assert context.args.source
    source = context.args.source.as_system
    with source.client() as client:
        keys = {
            name if db == source.namespace else f"{db}{contents.JOIN}{name}": key
            for db in filter(is_customers, client.list_database_names())
            for name, key in sharding.keys_in(client, db).items()
        }
    return structs.replace(sandbox_backup.back_up(context, is_whole=True), shard_keys=keys)


if __name__ == "__main__":
    job_context.main(CLUSTER_BACKUP, back_up)
