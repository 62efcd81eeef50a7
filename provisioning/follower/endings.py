"""How following ends: once the source is still, or at one moment of a source that is not."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from controlplane.refusals import Refusal
from provisioning.domain.sandboxes import counted_bytes, too_large
from provisioning.domain.text import counted, some
from provisioning.drivers.definitions import FUNCTIONS
from provisioning.follower import first_copy
from provisioning.follower.changes import WIRE_5
from provisioning.follower.documents import Reading
from provisioning.follower.follower import Follower, follow
from provisioning.follower.link import Route
from provisioning.follower.state import Checkpoint, Name
from provisioning.follower.status import Status

POLL_SECONDS = 0.005
LEAST_TRIES = 3
# For how long a copy looks for a moment at which the source's definitions stay as they are.
MOMENT_SECONDS = 600
MAX_NAMED = 5


@dataclass(frozen=True)
class Copy:
    checked: str
    # The moment that it is of, by this host's clock. None without a change stream.
    at: datetime | None


def await_ready(follower: Follower) -> None:
    """Runs until everything is copied and compared, and the copy is at most seconds behind."""
    follower.advance(POLL_SECONDS)
    while not follower.meter.status.is_ready:
        follower.advance(POLL_SECONDS)


def drain(follower: Follower, patience: float) -> list[str]:
    """Makes the copy equal to a source that nothing writes to, and checks that it is.

    Returns the collections that were still being written to after `patience` seconds, if any.
    """
    ends_at, tries = time.monotonic() + patience, 0
    while True:
        head = follower.now()
        follower.mirror.look_soon()
        differed = _catch_up(follower, head, is_still=True)
        miscounted = [] if differed or _written(follower, head) else follower.auditor.miscounted()
        unfollowed = _changed_unseen(follower)
        for name in unfollowed:
            follower.mirror.forget(name)
        differed += _catch_up(follower, follower.now(), is_still=True, since=head)
        written = _written(follower, head)
        for name in [] if written else miscounted:
            if copied := follower.state.get(name):
                copied.compared_at = 0
        if not (changed := written + unfollowed + differed + miscounted):
            return []
        tries += 1
        if tries >= LEAST_TRIES and time.monotonic() > ends_at:
            return sorted({follower.link.label(name) for name in changed})


def _written(follower: Follower, after: int) -> list[Name]:
    return [name for name, position in follower.last_writes.items() if position > after]


def _catch_up(follower: Follower, head: int, is_still: bool, since: int | None = None) -> list[Name]:
    """Applies the changes up to `head`, and compares what is new. Returns the names that were redefined.

    With `is_still` it also waits for every held document, and gives up once it sees a write after `since`.
    """
    differed = [] if since is not None else follower.advance(POLL_SECONDS, is_hurried=True)
    while follower.position < head or not follower.is_compared or (is_still and follower.holds_documents):
        if is_still and follower.position >= head and _written(follower, head if since is None else since):
            break
        differed += follower.advance(POLL_SECONDS, is_hurried=True)
    return differed


def _changed_unseen(follower: Follower) -> list[Name]:
    """Reads the collections that have no change stream, and names those that differ from their copies."""
    link, wanted = follower.link, follower.mirror.wanted
    unfollowed = {name: copied for name, copied in follower.state.all() if copied.tally}
    reading = Reading.since(follower.position)
    work = [partial(first_copy.tally_of, link.pair(name)[0], wanted[name], reading) for name in unfollowed]
    tallies = link.side_by_side(work, partial(_report_comparing, follower))
    return [
        name for name, tally in zip(unfollowed, tallies, strict=True) if str(tally) != unfollowed[name].tally
    ]


def _report_comparing(follower: Follower) -> None:
    if follower.meter.is_due:
        follower.meter.report("comparing")


def _reach_moment(follower: Follower) -> list[Name]:
    """Makes the copy what the source was just now. Returns the collections that kept it from that."""
    mirror = follower.mirror
    moment, follower.has_read_ahead = follower.now(), False
    reading = Reading.at(moment, in_transaction=follower.wire_version < WIRE_5)
    while (follower.position < moment or follower.holds_documents) and not mirror.stale:
        follower.apply_next(POLL_SECONDS, reading, moment)
    if mirror.stale or follower.has_read_ahead:
        return list(mirror.stale) or [name for name, each in mirror.wanted.items() if each.is_capped]
    unseen = _changed_unseen(follower)
    for name in unseen:
        mirror.forget(name)
        # No snapshot can be read of system.js.
        if name[1] != FUNCTIONS:
            follower.link.pair(name)[1].drop()
            del mirror.stale[name]
            mirror.copy(name, reading)
    mirror.look_soon()
    return mirror.reconcile(moment)


def _end_at_a_moment(follower: Follower, ends_at: float) -> tuple[list[Name], datetime | None]:
    while True:
        _catch_up(follower, follower.now(), is_still=False)
        at, moved = datetime.now(UTC), _reach_moment(follower)
        if not moved or time.monotonic() > ends_at:
            return moved, at


def _end_without_stream(follower: Follower) -> list[Name]:
    """The copy is of one moment if every collection is still as it was read."""
    redefined: list[Name] = []
    for _ in range(LEAST_TRIES):
        follower.mirror.look_soon()
        if not (redefined := _catch_up(follower, 0, is_still=False)):
            break
    return redefined + _changed_unseen(follower)


def copy(
    route: Route,
    report: Callable[[Status], None],
    checkpoint: Checkpoint | None = None,
    accepts_changes: bool = False,
    quota_bytes: int | None = None,
) -> Copy:
    """Copies databases as they were at one moment. `accepts_changes` settles for less where there is none."""
    deadlines: list[float] = []

    def work(follower: Follower) -> Copy:
        await_ready(follower)
        deadlines.append(time.monotonic() + MOMENT_SECONDS)
        if follower.state.position:
            moved, at = _end_at_a_moment(follower, deadlines[0])
            why = "its definitions, or documents of a capped collection, never stopped changing"
        else:
            moved, at, why = _end_without_stream(follower), None, "it has no change stream"
        names = some(sorted({follower.link.label(name) for name in moved}), MAX_NAMED)
        if moved and not accepts_changes:
            cause = f"The source was written to during the copy ({names}), and {why}."
            advice = "Stop its writes and try again, or accept a copy that is not of one moment."
            raise Refusal("source_changed", f"{cause} {advice}")
        if moved:
            _catch_up(follower, 0, is_still=False)
        follower.mirror.activate()
        require_room()
        verdict = f" The source was written to meanwhile ({names}), so the copy is not of one moment."
        return Copy(summary(follower) + (verdict if moved else ""), at)

    def require_room() -> None:
        """Measures the copy, since the size that a source reports cannot be trusted."""
        if quota_bytes and counted_bytes(client[route.target.namespace].command("dbStats")) > quota_bytes:
            raise too_large(quota_bytes)

    def measure_and_report(status: Status) -> None:
        if status.phase != "connecting":
            require_room()
        report(status)

    with route.target.client() as client:
        return follow(route, checkpoint or Checkpoint(), measure_and_report, work)


def summary(follower: Follower) -> str:
    wanted, copies = follower.mirror.wanted, follower.state.all()

    def count(name: Name, tally: str) -> int:
        return (
            int(tally.partition(":")[0]) if tally else follower.link.pair(name)[1].estimated_document_count()
        )

    counts = follower.link.side_by_side(
        [partial(count, name, each.tally) for name, each in copies], lambda: None
    )
    databases, views = len({database for database, _ in wanted}), len(wanted) - len(copies)
    parts = [
        *([counted(databases, "database")] if databases > 1 else []),
        counted(len(copies), "collection"),
        *([counted(views, "view")] if views else []),
        counted(sum(len(each.indexes) for each in wanted.values()), "index", "indexes"),
        counted(sum(counts), "document"),
    ]
    repaired = follower.state.repaired
    again = f" {counted(repaired, 'document')} had to be copied again." if repaired else ""
    return f"Checked {', '.join(parts)}.{again}"
