"""The follower's loop: mirror the definitions, apply some changes, compare a little, store the position."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TypeVar

from pymongo.errors import OperationFailure, PyMongoError

from controlplane.refusals import Refusal
from controlplane.text import one_line
from controlplane.times.durations import duration
from provisioning.domain.grants import is_customers
from provisioning.drivers.job_context import Disturbed
from provisioning.drivers.sources import NOT_PERMITTED, UNAUTHORIZED, OutOfReach
from provisioning.follower import errors, schema, writes
from provisioning.follower.auditor import Auditor
from provisioning.follower.changes import REPLACEMENTS, WRITES, Change, Changes, now
from provisioning.follower.documents import Reading, Rejection
from provisioning.follower.link import Link, Route
from provisioning.follower.mirror import Mirror
from provisioning.follower.state import Checkpoint, Name
from provisioning.follower.status import Meter, Phase, Status
from provisioning.follower.writes import Changed

T = TypeVar("T")

# Longer than an election or a restart takes.
PATIENCE_SECONDS = 45
# An idle shard tells the time only every 10 s.
READY_LAG_SECONDS = 15
COMPARE_SECONDS = 0.3
# After this many tries in a row, with the changes in between applied, a document will never be taken.
MOST_WRITES = 4
MOST_RESTARTS, RESTLESS = 2, 3
# An error that is not known to pass is final once it has come in this many periods of so many seconds.
MOST_ERRORS, ERROR_SECONDS = 4, 15


class Follower:
    """One connection's worth of following. `follow` makes another after an election or a network error."""

    def __init__(self, link: Link, checkpoint: Checkpoint, meter: Meter) -> None:
        self.link, self.checkpoint, self.state, self.meter = link, checkpoint, checkpoint.state, meter
        hello = link.reader.admin.command("hello")
        self.wire_version, self.is_cluster = hello["maxWireVersion"], hello.get("msg") == "isdbgrid"
        self.mirror = Mirror(link, checkpoint, meter, self.wire_version)
        self.auditor = Auditor(self.mirror)
        # Every change up to it is applied.
        self.position = max(0, self.state.position - 1)
        # By collection, the position of its last change that a TTL does not explain.
        self.last_writes: dict[Name, int] = {}
        self.written_at = time.monotonic()
        # Whether a read as of one moment had to see a later one.
        self.has_read_ahead = False
        self.rounds = 0
        self._changes: Changes | None = None
        self._streamed: set[str] = set()
        self._tries: defaultdict[Name, Counter[bytes]] = defaultdict(Counter)
        self._retry_after: dict[Name, int] = {}

    def begin(self) -> None:
        databases = [*self.link.route.databases, *self.state.databases]
        self.link.await_earlier_writes(databases)
        for name in databases:
            schema.forget_view_maker(self.link.destination(name))
        is_new = not (self.state.position or self.state.all() or self.link.route.is_frozen)
        if is_new and (start := self.link.now()) and self._may_follow(start):
            self.state.position = start
            self.position = start - 1

    def _may_follow(self, start: int) -> bool:
        try:
            Changes(self.link.reader, list(self.link.route.databases), start).close()
        except OperationFailure as error:
            if error.code not in NOT_PERMITTED:
                raise
            return False
        return True

    @property
    def is_compared(self) -> bool:
        """Whether every collection is copied, has its indexes, and was found equal to the source's."""
        return not self.mirror.stale and not self.mirror.unfinished()

    @property
    def is_ready(self) -> bool:
        """The same, but for collections that are replaced faster than they can be copied and compared."""
        return all(self.mirror.recopies[name] >= RESTLESS for name in self.mirror.unfinished())

    @property
    def holds_documents(self) -> bool:
        return any(copied.held for _, copied in self.state.all())

    def now(self) -> int:
        return self.link.now() if self.state.position else 0

    def advance(self, wait_seconds: float = 0.1, is_hurried: bool = False) -> list[Name]:
        """Runs one round, and returns the names whose definitions differed."""
        differed = self.mirror.reconcile(self.position)
        head = now(self.link.reader, is_exact=False) if self.state.position else 0
        has_work, began = bool(differed) or not self.is_compared, time.monotonic()
        self.apply_next(0.002 if has_work else wait_seconds)
        # The source has gone on meanwhile.
        lag = max(0, (head >> 32) - (self.position >> 32)) + int(time.monotonic() - began)
        if lag <= READY_LAG_SECONDS:
            self.auditor.read_for(COMPARE_SECONDS, self.position, again=not is_hurried)
        self.auditor.judge(self.position)
        self.checkpoint.save_if_due()
        self._report(lag)
        self.rounds += 1
        return differed

    def _report(self, lag: int) -> None:
        status = self.meter.status
        is_ready = lag <= READY_LAG_SECONDS and self.is_ready
        phase: Phase = "following" if is_ready else "comparing" if lag <= READY_LAG_SECONDS else "catching_up"
        # In every round, since the report that is due may come from the middle of the next.
        status.copied_bytes = status.total_bytes = sum(copied.size for _, copied in self.state.all())
        status.compared_bytes = min(status.total_bytes, self.auditor.compared_bytes)
        status.changes, status.repaired = self.state.changes, self.state.repaired
        status.lag_seconds = lag if self.state.position else None
        if self.meter.is_due or is_ready != status.is_ready:
            self.meter.report(phase)

    def apply_next(
        self, wait_seconds: float, moment: Reading | None = None, until: int | None = None
    ) -> None:
        """Applies the next batch of changes. With `moment`, documents are read as they were at `until`."""
        if not self.state.position:
            time.sleep(wait_seconds)
            return
        stream = self._stream()
        changes = stream.read(wait_seconds, until)
        changed = self._sort(changes)
        for name, copied in self.state.all():
            if copied.held and self._retry_after.get(name, 0) <= stream.position:
                for key in copied.held:
                    changed[name].documents.setdefault(key, None)
        latest = max([stream.position, *(change.position for change in changes)])
        work = [partial(self._write, name, each, latest, moment) for name, each in changed.items()]
        results = self.link.side_by_side(work, self.meter.repeat)
        for (name, each), rejections in zip(changed.items(), results, strict=True):
            self._hold(name, each, rejections, until)
        self.position = max(self.position, stream.position)
        self.state.position = max(self.state.position, self.position)
        self.state.changes += len(changes)

    def _stream(self) -> Changes:
        if self._changes and not self._changes.is_shared and self._streamed != self.state.databases.keys():
            self._changes.close()
            self._changes = None
        if not self._changes:
            self._streamed = set(self.state.databases)
            start = self.state.position
            self._changes = Changes(self.link.reader, sorted(self._streamed), start, self.link.route.has_all)
        return self._changes

    def _sort(self, changes: list[Change]) -> defaultdict[Name, Changed]:
        """Returns the changed documents by collection, and has the mirror look at whatever else changed."""
        changed: defaultdict[Name, Changed] = defaultdict(Changed)
        for change in changes:
            name = (change.database, change.collection)
            if change.database not in self.state.databases:
                if self.link.route.has_all and is_customers(change.database):
                    self.last_writes[name], self.written_at = change.position, time.monotonic()
                    self.mirror.look_soon()
                continue
            copied, wanted = self.state.get(name), self.mirror.wanted.get(name)
            if not (change.kind == "delete" and wanted and wanted.has_ttl):
                self.last_writes[name], self.written_at = change.position, time.monotonic()
            is_news = copied and change.position > copied.since
            if change.kind in WRITES and copied:
                if is_news and not copied.tally:
                    # Another shard may hold the same _id, which only a read shows.
                    is_doubtful = self.is_cluster and not (wanted and wanted.is_capped)
                    changed[name].add(change._replace(document=None) if is_doubtful else change)
                    self.auditor.excuse(name, change.key)
                    self._tries[name].pop(change.key, None)
            elif change.kind in REPLACEMENTS and is_news:
                self.mirror.forget(name)
                changed.pop(name, None)
            elif change.collection.startswith("tmp.agg_out.") and not wanted:
                continue  # Until $out renames it.
            elif change.collection:
                self.mirror.stale.setdefault(name, 0)
            else:
                self.mirror.look_soon()
        return changed

    def _write(self, name: Name, changed: Changed, latest: int, moment: Reading | None) -> list[Rejection]:
        source, copy = self.link.pair(name)
        if not self.mirror.wanted[name].is_capped:
            return writes.apply(source, copy, changed, moment or Reading.since(latest))
        # Before 8.0, MongoDB reads a capped collection only as it is now.
        self.has_read_ahead |= bool(changed.unknown)
        return writes.apply_in_order(source, copy, changed, Reading.since(latest))

    def _hold(self, name: Name, changed: Changed, rejections: list[Rejection], until: int | None) -> None:
        """Keeps rejected documents for later. The document that has their unique key may be outdated."""
        copied, tries = self.state.get(name), self._tries[name]
        assert copied
        copied.held = [key for key in copied.held if key not in changed.documents]
        if not rejections:
            if not copied.held:
                tries.clear()
            return
        worst = max(rejections, key=lambda each: tries[each.key])
        refusal = partial(self.link.not_taken, f"the documents of {self.link.label(name)}", worst.error)
        if self.mirror.wanted[name].is_capped:
            self.mirror.set_back(name, refusal)
            return
        copied.held += (keys := list({each.key for each in rejections}))
        self._retry_after[name] = until or self.link.now()
        tries.update(keys)
        if tries[worst.key] >= MOST_WRITES:
            raise refusal()
        if tries[worst.key] > 1:
            # Or an index is, which the source has dropped.
            self.mirror.stale.setdefault(name, 0)


def follow(
    route: Route,
    checkpoint: Checkpoint,
    report: Callable[[Status], None],
    work: Callable[[Follower], T],
    patience: float = PATIENCE_SECONDS,
) -> T:
    """Runs `work` with a follower, and again after errors that may pass, for `patience` seconds."""
    meter, troubled_at = Meter(report), None
    periods: defaultdict[int | None, set[float]] = defaultdict(set)
    while True:
        follower, began = None, time.monotonic()
        try:
            with closing(Link(route)) as link:
                follower = Follower(link, checkpoint, meter)
                follower.begin()
                return work(follower)
        except (PyMongoError, OutOfReach) as error:
            cause = _cause_of(error, checkpoint)
            if isinstance(error, OperationFailure) and not errors.is_expected(error):
                periods[error.code].add(time.monotonic() // ERROR_SECONDS)
                if len(periods[error.code]) >= MOST_ERRORS:
                    raise Refusal("not_copyable", f"The copy keeps failing: {cause}.") from None
        if troubled_at is None or (follower and (follower.rounds > 1 or time.monotonic() - began > patience)):
            troubled_at = time.monotonic()
        if time.monotonic() - troubled_at > patience:
            raise Disturbed(f"nothing could be copied for {duration(patience)}: {cause}")
        meter.report("connecting", cause)
        time.sleep(min(5, (time.monotonic() - troubled_at) / 4))


def _cause_of(error: Exception, checkpoint: Checkpoint) -> str:
    """Returns why the follower has to connect again, or raises if that would not help."""
    if not isinstance(error, OperationFailure):
        return one_line(str(error).partition(", Timeout: ")[0].partition(", full error")[0])[:300].rstrip(".")
    cause = one_line(errors.cause_of(dict(error.details or {"errmsg": str(error)})))
    # A failed login is tried again: an election can undo the user that makes the views.
    if error.code == UNAUTHORIZED:
        raise Refusal("not_permitted", f"A login was refused: {cause}.") from None
    if error.code in errors.HISTORY_LOST:
        state = checkpoint.state
        if state.restarts >= MOST_RESTARTS:
            cause = "The source's oplog is too short: three times it dropped changes before they were copied."
            raise Refusal("oplog_too_short", f"{cause} Make the oplog larger, and try again.") from None
        state.restarts, state.position = state.restarts + 1, 0
        state.databases = {name: {} for name in state.databases}
        checkpoint.save()
        return "the source's oplog has dropped changes that the copy lacks, so the copy starts again"
    return cause
