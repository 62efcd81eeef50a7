"""Turns a backup into a gzipped mongodump archive, which holds the customer's data and nothing else."""

import gzip
import hashlib
from dataclasses import replace
from functools import partial
from secrets import token_hex

from controlplane.refusals import Refusal
from provisioning.backups.jobs.cluster_recovery import recovery_for
from provisioning.backups.jobs.types import DOWNLOAD, DownloadResult, RecoveryArgs
from provisioning.domain.grants import Grant
from provisioning.drivers import customers, dumps, job_context, local_database, store
from provisioning.drivers.connections import Access, Endpoint
from provisioning.drivers.job_context import Disturbed, JobContext


def prepare(context: JobContext[RecoveryArgs]) -> DownloadResult:
    """Dumps a backup into an archive. It skips the restore's check, so that damaged data can still be had."""
    dumps.install(context.home, context.report)
    recovery, folder = recovery_for(context), f"{context.args.backup.folder}/download"
    store.remove_folder(folder)
    with recovery.running(copies=2) as endpoint:
        context.begin("dump", "Dump the backup into an archive")
        names = recovery.databases(endpoint)
        place = dumps.NamespaceAddress((endpoint.address,), "" if names[1:] else names[0], endpoint.login)
        if names[1:] and context.args.parts:
            place = replace(place, login=_reader_of(endpoint, names).login)
        elif names[1:]:
            # A dump of every database would have the users too.
            local_database.forget_source(endpoint)
        with dumps.dumped(context.home, place, context.report) as archive:
            pack = partial(gzip.compress, compresslevel=1)
            stored = store.put_parts(
                folder,
                "archive.gz.age",
                archive,
                pack,
                lambda done: context.report(f"{done >> 20:,} MB dumped so far"),
            )
    return DownloadResult(folder, stored.sha256, _checksum_of_whole(folder, stored.sha256), stored.size)


def _reader_of(router: Endpoint, names: list[str]) -> Endpoint:
    """Makes a login that sees only these databases. A router's own would dump the cluster's metadata too."""
    password = token_hex(20)
    customers.create_user(router, "admin", "download", password, Grant(writes=False, databases=tuple(names)))
    return Access("", "").user(router.address, "admin", "download", password)


def _checksum_of_whole(folder: str, parts_sha256: str) -> str:
    whole = hashlib.sha256()
    try:
        for part in store.get_parts(folder, parts_sha256):
            whole.update(part)
    except Refusal as refusal:
        # No fault of the backup, which has just been read.
        raise Disturbed(
            f"the archive could not be read back intact from the backup store: {refusal}"
        ) from None
    return whole.hexdigest()


if __name__ == "__main__":
    job_context.main(DOWNLOAD, prepare)
