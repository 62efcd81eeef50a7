"""Restores a backup and its oplog as the files of the members that it was taken from."""

import errno
import time
from contextlib import AbstractContextManager
from secrets import token_hex

from controlplane.files import flush_to_disk
from controlplane.refusals import Refusal
from provisioning.backups.jobs.recovery import Recovery
from provisioning.domain.layout import MemberConfig
from provisioning.domain.spec import Spec
from provisioning.drivers import data_files, job_context, local_database, scratch, sharding
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.job_context import JobContext
from provisioning.drivers.mongod import Launch
from provisioning.recovery.jobs.types import REBUILD, LostSet, RebuildArgs, RebuildResult

# Running drivers refuse a primary whose term or configuration is older than the last that they saw. The
# lost set may have gone on unseen, and a forced reconfiguration adds up to 110,000 to the version.
TERM_MARGIN, VERSION_MARGIN = 1000, 1_000_000


def rebuild(context: JobContext[RebuildArgs]) -> RebuildResult:
    args = context.args
    recovery = Recovery(context.with_args(args.source)) if args.source else None
    with recovery.running(copies=len(args.folders)) if recovery else _empty_server(context) as endpoint:
        checked = recovery.check(endpoint) if recovery else ""
        context.begin("seed", "Copy the files to the members")
        take_over(endpoint, args.replica_set)
    hand_out(context, args.folders)
    return RebuildResult(checked, *(recovery.version, recovery.options) if recovery else (args.version, {}))


def _empty_server(context: JobContext[RebuildArgs]) -> AbstractContextManager[Endpoint]:
    data_files.make_empty(context.scratch)
    return scratch.running(context.scratch, Launch(Spec(context.args.version), "", "", 0, token_hex(48)))


def take_over(endpoint: Endpoint, lost: LostSet | None) -> None:
    """Makes the files those of the lost set's successor. Users, roles and signing keys stay."""
    confs = [(address, MemberConfig.from_mongo(config)) for address, config in lost.members] if lost else []
    if lost and lost.part:
        # Drivers know only the routers, which are started afresh, so it needs no higher term.
        sharding.readdress(endpoint, lost.sets)
        config = local_database.first_configuration(lost.name, confs, lost.part)
        local_database.replace_set(endpoint, config, lost.oplog_mb)
        return
    last = local_database.last_state(endpoint)
    local_database.forget_history(endpoint)
    if lost:
        config = local_database.first_configuration(lost.name, confs)
        config["version"] = last.config_version + VERSION_MARGIN
        # The new oplog has to sort after the old, even if this machine's clock is behind.
        founded_at = max(int(time.time()), last.seconds + 1)
        term = max(lost.term, last.term) + TERM_MARGIN
        local_database.form_set(endpoint, config, lost.oplog_mb, founded_at, term)


def hand_out(context: JobContext[RebuildArgs], folders: list[str]) -> None:
    """Moves the scratch server's files to the members. Each gets them whole, and none loses any."""
    copies = [context.server(f"{context.scratch.name}/copy-{number}") for number in range(1, len(folders))]
    for copy in copies:
        data_files.make_empty(copy)
        data_files.copy(context.scratch, copy)
    for source in (sources := [*copies, context.scratch]):
        data_files.flush(source)
    for source, member in zip(sources, map(context.server, folders), strict=True):
        member.folder.mkdir(exist_ok=True)
        member.folder.chmod(0o711)
        try:
            source.data.rename(member.data)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
            raise Refusal("has_files", f"{member.data} has files by now, and is left as it is.") from None
        for folder in (member.folder, member.folder.parent):
            flush_to_disk(folder)


if __name__ == "__main__":
    job_context.main(REBUILD, rebuild)
