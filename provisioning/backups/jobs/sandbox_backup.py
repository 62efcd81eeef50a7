"""Dumps a sandbox into a scratch server, and stores that server's files.

The backup is thus checked as it is taken, and is restored, tested and downloaded like any other.
"""

from datetime import UTC, datetime
from secrets import token_hex

from msgspec import structs

from provisioning.backups.jobs.backup import store_files
from provisioning.backups.jobs.types import SANDBOX_BACKUP, BackupArgs, BackupResult
from provisioning.domain.spec import Spec
from provisioning.drivers import contents, copy_namespace, data_files, dumps, job_context, sandboxes, scratch
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.job_context import JobContext
from provisioning.drivers.mongod import Launch


def back_up(context: JobContext[BackupArgs], at_one_moment: bool = False) -> BackupResult:
    assert context.args.source
    args, source = context.args, context.args.source.as_system
    dumps.install(context.home, context.report)
    context.begin("dump", "Dump it into a scratch server, and compare the two")
    with source.client() as client:
        client.admin.command("ping")  # It waits for a shared server that is restarting.
    size = sandboxes.stored_bytes(Endpoint(source.hosts[0], source.login), source.namespace)
    data_files.require_room(context.home.members, size, args.spare_mb)
    data_files.make_empty(context.scratch)
    launch = Launch(Spec(args.about["version"]), "", "", 0, token_hex(48))
    with scratch.running(context.scratch, launch) as endpoint:
        result = BackupResult(datetime.now(UTC).isoformat())
        target = dumps.NamespaceAddress((endpoint.address,), source.namespace, endpoint.login)
        checked = copy_namespace.copy(
            context.home,
            source,
            target,
            context.report,
            is_frozen=False,
            at_one_moment=at_one_moment,
            resume_expiry=False,
        )
        result.collections = contents.listing(endpoint, source.namespace)
    return structs.replace(store_files(context, context.scratch, result), checked=checked)


if __name__ == "__main__":
    job_context.main(SANDBOX_BACKUP, back_up)
