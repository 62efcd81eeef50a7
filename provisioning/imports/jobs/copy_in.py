"""Fills a new database from a live source outside Changeover, as that was at one moment."""

from pathlib import Path

from provisioning.drivers import uri
from provisioning.drivers.job_context import JobContext, main
from provisioning.follower import endings
from provisioning.follower.link import Route
from provisioning.follower.state import Checkpoint
from provisioning.imports.jobs.reporting import reporting
from provisioning.imports.jobs.types import IMPORT, ImportArgs, ImportResult


def copy_in(context: JobContext[ImportArgs]) -> ImportResult:
    args, target = context.args, context.args.target.as_system
    context.begin("copy", "Copy the data, and check it")
    route = Route(args.origin.find, target, {uri.parse(args.origin.uri).database: target.namespace})
    checkpoint = Checkpoint(Path(args.checkpoint))
    with reporting(context, route, checkpoint, args.min_free_mb) as report:
        return ImportResult(
            endings.copy(route, report, checkpoint, args.accepts_changes, args.quota_bytes).checked
        )


if __name__ == "__main__":
    main(IMPORT, copy_in)
