"""Fills the stand-in from the database, and keeps it up to date until it is asked to stop."""

from pathlib import Path

from provisioning.drivers.job_context import JobContext, main
from provisioning.follower import endings
from provisioning.follower.follower import Follower, follow
from provisioning.follower.link import Route
from provisioning.follower.state import Checkpoint
from provisioning.imports.jobs.reporting import reporting
from provisioning.imports.jobs.types import CUT_OVER, ImportArgs
from provisioning.switchover.jobs.types import FOLLOW, Nothing

OUTAGE_SECONDS = 3600


def route_of(args: ImportArgs) -> Route:
    return Route(args.origin.find, args.target.as_system, args.databases, args.has_all)


def keep_up(context: JobContext[ImportArgs]) -> Nothing:
    args, route = context.args, route_of(context.args)
    checkpoint = Checkpoint(Path(args.checkpoint))

    def work(follower: Follower) -> Nothing:
        endings.await_ready(follower)
        # Between two rounds no write is under way, so the stand-in's members end up the same.
        while not (context.job.folder / CUT_OVER).exists():
            follower.advance()
        checkpoint.save()
        return Nothing()

    with reporting(context, route, checkpoint, args.min_free_mb) as report:
        return follow(route, checkpoint, report, work, OUTAGE_SECONDS)


if __name__ == "__main__":
    main(FOLLOW, keep_up)
