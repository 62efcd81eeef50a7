"""Restores a backup and checks it. With a target, the files become that new deployment's data files."""

import time

from provisioning.backups.jobs.recovery import Recovery
from provisioning.backups.jobs.types import RESTORE, RestoreArgs, RestoreResult, RestoreTarget
from provisioning.domain.layout import MemberConfig
from provisioning.drivers import data_files, job_context, local_database, sharding
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.job_context import JobContext


def restore(context: JobContext[RestoreArgs]) -> RestoreResult:
    target, recovery = context.args.target, Recovery(context)
    with recovery.running(copies=len(target.folders) if target else 1) as endpoint:
        checked = "" if context.args.only_open else recovery.check(endpoint)
        has_ttls = bool(target) and recovery.has_ttls(endpoint)
        if target:
            context.begin("seed", "Copy the files to the new members")
            _hand_over(endpoint, target, recovery.backup.part)
    if target:
        _distribute_files(context, target.folders)
    return RestoreResult(checked, recovery.version, recovery.options, has_ttls)


def _hand_over(endpoint: Endpoint, target: RestoreTarget, part: str) -> None:
    confs = [(address, MemberConfig.from_mongo(config)) for address, config in target.members]
    config = local_database.first_configuration(target.replica_set, confs, part)
    if part:
        local_database.forget_users(endpoint)
        sharding.readdress(endpoint, target.sets)
        local_database.replace_set(endpoint, config, target.oplog_mb)
    else:
        local_database.forget_source(endpoint)
        if target.replica_set:
            local_database.form_set(endpoint, config, target.oplog_mb, int(time.time()))


def _distribute_files(context: JobContext[RestoreArgs], folders: list[str]) -> None:
    first, *others = servers = [context.server(name) for name in folders]
    for server in servers:
        data_files.make_empty(server)
    for server in others:
        data_files.copy(context.scratch, server)
    context.scratch.data.rename(first.data)
    for server in servers:
        data_files.flush(server)


if __name__ == "__main__":
    job_context.main(RESTORE, restore)
