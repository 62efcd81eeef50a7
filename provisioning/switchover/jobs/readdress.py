"""Rewrites the stopped stand-in's files as those of a new replica set at the old one's addresses."""

from concurrent.futures import ThreadPoolExecutor

from provisioning.drivers import data_files, job_context, local_database, scratch, trial
from provisioning.drivers.job_context import JobContext
from provisioning.switchover.jobs.types import READDRESS, Nothing, ReaddressArgs


def readdress(context: JobContext[ReaddressArgs]) -> Nothing:
    args, new_set = context.args, context.args.new_set
    config = new_set.first_config(args.heartbeat_ms)

    def rewrite(name: str) -> None:
        trial.kill(server := context.server(name))  # An earlier try's.
        # A stable checkpoint would make the next start look for the oplog that is dropped here.
        with scratch.running(server, args.launch, takeUnstableCheckpointOnShutdown=True) as endpoint:
            local_database.forget_set(endpoint)
            local_database.form_set(endpoint, config, args.oplog_mb, new_set.founded_at, new_set.term)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(rewrite, args.folders))
    for name in args.arbiters:
        data_files.make_empty(context.server(name))
    return Nothing()


if __name__ == "__main__":
    job_context.main(READDRESS, readdress)
