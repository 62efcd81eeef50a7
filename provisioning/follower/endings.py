"""How following ends: once the source is still, or at one moment of a source that is not."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from math import inf

from controlplane.refusals import Refusal
from provisioning.domain.sandboxes import counted_bytes, too_large
from provisioning.domain.text import counted, some
from provisioning.follower import catch_up, moment
from provisioning.follower.follower import Follower, follow
from provisioning.follower.link import Route
from provisioning.follower.state import Checkpoint, Name
from provisioning.follower.status import Status

LEAST_TRIES = 3
# For how long a copy looks for a moment at which the source's definitions stay as they are.
MOMENT_SECONDS = 300
# A source that was written to after a cutover was asked for has to be still this many times as long.
WARY = 5
MAX_NAMED = 5


@dataclass(frozen=True)
class Copy:
    checked: str
    # The moment that it is of, by this host's clock, if a change stream tells.
    at: datetime | None


def await_ready(follower: Follower) -> None:
    """Runs until everything is copied and compared, and the copy is at most seconds behind."""
    catch_up.until(follower, lambda: follower.meter.status.is_ready, 0)


def drain(follower: Follower, patience: float, still_seconds: float = 0) -> list[str]:
    """Makes the copy equal to a source that has had no write for `still_seconds`, and checks that it is.

    Returns the collections that were still changing after `patience` seconds, if any.
    """
    ends_at, first, tries = time.monotonic() + patience, follower.now(), 0
    copied_again: set[Name] = set()
    while changed := _drain_once(follower, first, still_seconds, copied_again):
        tries += 1
        if tries >= LEAST_TRIES and time.monotonic() > ends_at:
            return sorted({follower.link.label(name) for name in changed})
        if follower.mirror.building():
            time.sleep(0.1)
    return []


def _drain_once(follower: Follower, first: int, still_seconds: float, copied_again: set[Name]) -> list[Name]:
    mirror, head = follower.mirror, follower.now()

    def written(after: int = head) -> list[Name]:
        return [name for name, position in follower.last_writes.items() if position > after]

    def is_settled() -> bool:
        return bool(written()) or (follower.is_compared and not follower.holds_documents)

    def is_still() -> bool:
        return time.monotonic() - follower.written_at >= still_seconds * (WARY if written(first) else 1)

    mirror.look_soon()
    differed = catch_up.until(follower, is_settled, head)
    miscounted = [] if differed or written() else follower.auditor.miscounted()
    # What expires would differ at every read.
    unseen = catch_up.changed_unseen(
        follower, lambda name: name in copied_again and mirror.wanted[name].has_ttl
    )
    for name in unseen:
        mirror.forget(name)
    copied_again.update(unseen)
    while not (written() or is_still()):
        differed += follower.advance(0.05, is_hurried=True)
    differed += catch_up.until(follower, is_settled, follower.now())
    for name in [] if written() else miscounted:
        if copied := follower.state.get(name):
            copied.compared_at = 0
    return written() + unseen + differed + miscounted + mirror.building()


def copy(
    route: Route,
    report: Callable[[Status], None],
    checkpoint: Checkpoint | None = None,
    accepts_changes: bool = False,
    quota_bytes: int | None = None,
) -> Copy:
    """Copies databases as they were at one moment. `accepts_changes` settles for less where there is none."""
    tries, ends_at = 0, inf

    def end_at_a_moment(follower: Follower) -> tuple[list[Name], datetime | None]:
        nonlocal tries, ends_at
        ends_at = min(ends_at, time.monotonic() + MOMENT_SECONDS)
        # An error, such as for a snapshot that is gone, ends a try too.
        moved = list(follower.mirror.wanted)
        while tries < LEAST_TRIES or time.monotonic() < ends_at:
            tries += 1
            catch_up.until(follower, lambda: follower.is_ready, follower.now())
            at = datetime.now(UTC)
            if not (moved := moment.reach(follower)):
                return [], at
        return moved, None

    def work(follower: Follower) -> Copy:
        await_ready(follower)
        if follower.state.position:
            moved, at = end_at_a_moment(follower)
            why = "MongoDB could not read a consistent snapshot of that"
        else:
            moved, at, why = _changed_without_stream(follower), None, "it has no change stream"
        names = some(sorted({follower.link.label(name) for name in moved}), MAX_NAMED)
        if moved and not (accepts_changes and _complete(follower)):
            cause = f"The source was written to during the copy ({names}), and {why}."
            advice = "" if accepts_changes else ", or accept an inconsistent copy"
            raise Refusal("source_changed", f"{cause} Stop its writes and try again{advice}.")
        follower.mirror.activate()
        require_room()
        verdict = f" The source was written to meanwhile ({names}), so the copy is not a consistent snapshot."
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
        try:
            return follow(route, checkpoint or Checkpoint(), measure_and_report, work)
        except catch_up.Stalled as stall:
            raise Refusal("source_stalled", f"The copy cannot finish, because {stall}.") from None


def _changed_without_stream(follower: Follower) -> list[Name]:
    """The copy is of one moment if every collection is still as it was read."""
    redefined: list[Name] = []
    for _ in range(LEAST_TRIES):
        follower.mirror.look_soon()
        if not (redefined := catch_up.until(follower, lambda: follower.is_ready, 0)):
            break
    return redefined + follower.mirror.unfinished() + catch_up.changed_unseen(follower)


def _complete(follower: Follower) -> bool:
    """Gives the copy every collection and document, each of whatever moment. Returns whether it could."""
    ends_at = time.monotonic() + MOMENT_SECONDS

    def is_whole() -> bool:
        return not (follower.mirror.unfinished() or follower.holds_documents)

    catch_up.until(follower, lambda: is_whole() or time.monotonic() > ends_at, 0)
    return is_whole()


def summary(follower: Follower) -> str:
    link, wanted, copies = follower.link, follower.mirror.wanted, follower.state.all()

    def count(name: Name, tally: str) -> int:
        return int(tally.partition(":")[0]) if tally else link.pair(name)[1].estimated_document_count()

    counts = link.side_by_side(
        [partial(count, name, each.tally) for name, each in copies], follower.meter.repeat
    )
    databases, views = len({database for database, _ in wanted}), len(wanted) - len(copies)
    parts = [
        *([counted(databases, "database")] if databases > 1 else []),
        counted(len(copies), "collection"),
        *([counted(views, "view")] if views else []),
        counted(sum(len(each.indexes) for each in wanted.values()), "index", "indexes"),
        counted(sum(counts), "document"),
    ]
    sentences = [f"Checked {', '.join(parts)}."]
    if follower.state.repaired:
        sentences.append(f"{counted(follower.state.repaired, 'document')} had to be copied again.")
    if building := [link.label(name) for name in follower.mirror.building()]:
        sentences.append(
            f"Left out: indexes that the source was still building on {some(building, MAX_NAMED)}."
        )
    return " ".join(sentences)
