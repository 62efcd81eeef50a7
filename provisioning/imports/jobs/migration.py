"""Keeps a new database up to date with its source, until it is asked to cut over."""

from pathlib import Path

from controlplane.files import write_atomically
from controlplane.refusals import Refusal
from controlplane.text import one_line
from provisioning.domain.text import sentence, some
from provisioning.drivers.job_context import Disturbed, JobContext, main
from provisioning.follower import catch_up, endings
from provisioning.follower.follower import Follower, follow
from provisioning.follower.link import Route
from provisioning.follower.state import Checkpoint
from provisioning.imports.jobs.reporting import reporting
from provisioning.imports.jobs.types import CUT_OVER, DECLINED, MIGRATION, ImportArgs, ImportResult

# For a source that cannot be reached, and for the last writes of an application that is stopping.
OUTAGE_SECONDS, STOPPING_SECONDS = 6 * 3600, 20
# A cutover needs this long without a write.
STILL_SECONDS = 1


def _why_not_drained(follower: Follower) -> str:
    try:
        changing = endings.drain(follower, STOPPING_SECONDS, STILL_SECONDS)
    except catch_up.Stalled as stall:
        return str(stall)
    if building := [follower.link.label(name) for name in follower.mirror.building()]:
        return f"the source is building an index ({some(building, endings.MAX_NAMED)})"
    return f"the source is still being written to ({some(changing, endings.MAX_NAMED)})" if changing else ""


def migrate(context: JobContext[ImportArgs]) -> ImportResult:
    args, folder = context.args, context.job.folder
    route = Route(args.origin.find, args.target.as_system, args.databases, args.has_all)
    checkpoint, is_ready = Checkpoint(Path(args.checkpoint)), False
    context.begin("copy", "Copy the data, and compare it with the source")

    def work(follower: Follower) -> ImportResult:
        nonlocal is_ready
        endings.await_ready(follower)
        if not (is_ready or (folder / CUT_OVER).exists()):
            context.begin("follow", "Follow the source's changes")
        is_ready = True
        while True:
            # In this order, since the step removes the request before the answer.
            if (folder / DECLINED).exists() or not (folder / CUT_OVER).exists():
                follower.advance()
            elif why := _why_not_drained(follower):
                write_atomically(folder / DECLINED, one_line(why))
            elif (folder / CUT_OVER).exists():
                checked = endings.summary(follower)
                follower.mirror.activate()
                return ImportResult(checked, follower.position, sorted(follower.state.databases))

    with reporting(context, route, checkpoint, args.min_free_mb) as report:
        try:
            return follow(route, checkpoint, report, work, OUTAGE_SECONDS)
        except Disturbed as error:
            raise Refusal("source_lost", sentence(str(error))) from None


if __name__ == "__main__":
    main(MIGRATION, migrate)
