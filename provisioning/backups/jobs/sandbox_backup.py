"""Copies a sandbox into a scratch server, and stores that server's files.

The backup is thus checked as it is taken, and is restored, tested and downloaded like any other.
"""

from contextlib import nullcontext
from datetime import UTC, datetime
from secrets import token_hex

from msgspec import structs

from provisioning.backups.jobs.backup import store_files
from provisioning.backups.jobs.types import SANDBOX_BACKUP, BackupArgs, BackupResult
from provisioning.domain.spec import Spec
from provisioning.drivers import (
    contents,
    data_files,
    dumps,
    job_context,
    sandboxes,
    scratch,
    shared_sets,
)
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.job_context import JobContext
from provisioning.drivers.mongod import Launch
from provisioning.follower import endings
from provisioning.follower.link import Route


def back_up(context: JobContext[BackupArgs]) -> BackupResult:
    assert context.args.source
    args, source = context.args, context.args.source.as_system
    context.begin("dump", "Dump the sandbox into a temporary server, and compare the two")
    with source.client() as client:
        client.admin.command("ping")  # It waits for a shared server that is restarting.
        server = Endpoint("{}:{}".format(*client.address or ()), source.login)
    size = sandboxes.stored_bytes(server, source.namespace)
    data_files.require_room(context.home.members, size, args.spare_mb)
    data_files.make_empty(context.scratch)
    launch = Launch(Spec(args.version), "", "", 0, token_hex(48))
    history = shared_sets.keeping_history(server, args.key) if source.replica_set else nullcontext()
    with scratch.running(context.scratch, launch) as endpoint, history:
        target = dumps.NamespaceAddress((endpoint.address,), source.namespace, endpoint.login)
        route, began = Route(lambda: source, target, {source.namespace: source.namespace}), datetime.now(UTC)
        # A standalone has no change stream, and a backup of it is better than none.
        copy = endings.copy(
            route, lambda status: context.report(status.doing, share=status.share), accepts_changes=True
        )
        result = BackupResult((copy.at or began).isoformat())
        result.collections = contents.listing(endpoint, source.namespace)
    return structs.replace(store_files(context, context.scratch, result), checked=copy.checked)


if __name__ == "__main__":
    job_context.main(SANDBOX_BACKUP, back_up)
