"""What the jobs that run a follower share: their reports, and the watch on the host's disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import structs

from controlplane.files import free_mb
from controlplane.refusals import Refusal
from controlplane.text import one_line
from provisioning.drivers.job_context import JobContext
from provisioning.follower.link import Route
from provisioning.follower.state import Checkpoint
from provisioning.follower.status import Status


class DiskFull(Exception):
    pass


@contextmanager
def reporting(
    context: JobContext[Any], route: Route, checkpoint: Checkpoint, min_free_mb: int
) -> Iterator[Callable[[Status], None]]:
    """Yields the follower's `report`. Text from the source ends up in rows, and PostgreSQL stores no NUL."""

    def report(status: Status) -> None:
        # The source may have misreported its size, and the disk also serves other databases.
        if free_mb(context.home.members) < min_free_mb:
            raise DiskFull
        figures = structs.asdict(status) | {"detail": one_line(status.detail)}
        context.report(one_line(status.doing), figures, status.share)

    try:
        yield report
    except DiskFull:
        with route.target.client() as client:
            for name in checkpoint.state.databases:
                client.drop_database(route.databases.get(name, name))
        cause = "The host's disk was filling up, so the copy was stopped. Ask an operator to make room."
        raise Refusal("disk_full", cause) from None
    except Refusal as refusal:
        raise Refusal(refusal.code, one_line(str(refusal))) from None
