"""Runs recorded reads on one member of the copy. Of each result it keeps a digest."""

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import bson
from bson.errors import BSONError
from pymongo.database import Database as MongoDatabase
from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from controlplane.refusals import Refusal
from insights.advice.rules.shapes import Document
from insights.console.plans import QueryPlan, read_plan, walk
from insights.rehearsal.rules import determinism
from insights.rehearsal.rules.comparison import TIMED_OUT, Facts, Trial
from insights.rehearsal.rules.report import Replay
from insights.rehearsal.rules.sample import Read
from provisioning.drivers.connections import Endpoint, connected
from provisioning.drivers.listings import list_collections
from provisioning.drivers.raw_documents import Tally

RUNS = 2
MAX_DOCUMENTS, MAX_BYTES, BATCH = 10_000, 16 * 2**20, 200
# A sum of doubles depends on the order of its terms.
DIGITS = 12
RESTART_SECONDS = 120


class Limits(NamedTuple):
    command_seconds: float
    total_seconds: float


# The second is far more generous, so that a busy host cannot turn a slow read into one that fails.
BEFORE, AFTER = Limits(3, 600), Limits(30, 1800)


class _Result(NamedTuple):
    digest: int
    documents: int
    is_cut: bool


@dataclass
class Replayer:
    # With a login that can only read. Always the same member, since each has its own order on disk.
    reader: Endpoint
    namespace: str
    report: Callable[[str], None] = lambda doing: None

    def before(self, reads: Sequence[Read]) -> list[Replay]:
        views = self._views()
        replays = [Replay(read, determinism.is_volatile(read.command, views)) for read in reads]
        for replay in self._in_time(replays, BEFORE):
            replay.before = self._trials(replay, views, BEFORE)
        return replays

    def after(self, replays: Sequence[Replay]) -> None:
        views = self._views()
        sound = [r for r in replays if r.before and not any(trial.facts.error for trial in r.before)]
        for replay in self._in_time(sound, AFTER):
            replay.after = self._trials(replay, views, AFTER)

    def _in_time(self, replays: Sequence[Replay], limits: Limits) -> Iterator[Replay]:
        deadline, reported_at = time.monotonic() + limits.total_seconds, -math.inf
        for done, replay in enumerate(replays):
            if (now := time.monotonic()) > deadline:
                return
            if now > reported_at + 1:
                self.report(f"{done:,} of {len(replays):,} reads are replayed")
                reported_at = now
            yield replay

    def _views(self) -> determinism.Views:
        """Lists the views, and so also waits for a member that is starting."""
        deadline = time.monotonic() + RESTART_SECONDS
        while time.monotonic() < deadline:
            with suppress(PyMongoError), connected(self.reader) as client:
                found = list_collections(client[self.namespace], {"type": "view"})
                return {view["name"]: view["options"] for view in found}
            time.sleep(0.5)
        raise Refusal("copy_down", "The copy does not answer, so the reads could not be replayed.")

    def _trials(self, replay: Replay, views: determinism.Views, limits: Limits) -> list[Trial]:
        trials = [self._trial(replay, views, limits.command_seconds)]
        while len(trials) < RUNS and not (limits == BEFORE and trials[-1].facts.error):
            trials.append(self._trial(replay, views, limits.command_seconds))
        return trials

    def _trial(self, replay: Replay, views: determinism.Views, seconds: float) -> Trial:
        read = replay.read
        try:
            result = self._run(read, read.command, seconds)
        except (PyMongoError, BSONError) as error:
            if isinstance(error, ConnectionFailure):
                self._views()  # The read may have crashed the member.
            return Trial(Facts(error=_name_of(error)))
        if replay.is_volatile:
            return Trial(Facts(documents=result.documents))
        pinned_digest = None
        if pinned := determinism.pinned(read.command, views, result.is_cut):
            with suppress(PyMongoError, BSONError):
                pinned_digest = (
                    result if pinned == read.command else self._run(read, pinned, seconds)
                ).digest
        plan = self._explain(read.command, seconds)
        facts = Facts(
            documents=(plan.returned if plan else None) if result.is_cut else result.documents,
            plan=_access_paths(plan) if plan else None,
            keys_examined=plan.keys_examined if plan else None,
            documents_examined=plan.documents_examined if plan else None,
        )
        return Trial(facts, result.digest, pinned_digest, result.is_cut)

    def _run(self, read: Read, command: Document, seconds: float) -> _Result:
        tally, size, counted = Tally(keeps_order=determinism.is_sorted(read.command)), 0, 0
        with (
            connected(self.reader, seconds) as client,
            closing(_results(client[self.namespace], command)) as results,
        ):
            for value in results:
                # A distinct is one reply, in an order that is not defined, so it is never cut.
                if "distinct" not in command and (tally.count >= MAX_DOCUMENTS or size >= MAX_BYTES):
                    return _Result(tally.digest, tally.count, is_cut=True)
                tally.add(encoded := bson.encode({"": _normal(value)}))
                size += len(encoded)
                counted += int(value["n"]) if read.shape.operation == "count" else 1
        return _Result(tally.digest, counted, is_cut=False)

    def _explain(self, command: Document, seconds: float) -> QueryPlan | None:
        """An explain bypasses the plan cache, so it does not depend on the reads that came before."""
        asked = {"explain": _with_cursor(command), "verbosity": "executionStats"}
        with suppress(PyMongoError, BSONError), connected(self.reader, seconds) as client:
            reply = client[self.namespace].command(asked, codec_options=client.codec_options)
            # One that ran out of time or memory still answers, with the figures that it had reached.
            if reply.get("executionStats", {}).get("executionSuccess", True):
                with suppress(LookupError):  # A later series may have a format that is not known here.
                    return read_plan(reply)
        return None


def _with_cursor(command: Document) -> dict[str, Any]:
    return {**command, "cursor": {}} if "aggregate" in command else dict(command)


def _results(db: MongoDatabase[dict[str, Any]], command: Document) -> Generator[Any, None, None]:
    if "find" in command or "aggregate" in command:
        with db.cursor_command(_with_cursor(command), codec_options=db.codec_options) as cursor:
            yield from cursor.batch_size(BATCH)
    else:
        reply = db.command(dict(command), codec_options=db.codec_options)
        yield from reply["values"] if "distinct" in command else [{"n": reply["n"]}]


def _normal(value: Any) -> Any:
    """Returns a value without the order of its fields, and with equal numbers in one type."""
    if isinstance(value, Mapping):
        return {name: _normal(value[name]) for name in sorted(value)}
    if isinstance(value, list):
        return [_normal(item) for item in value]
    if isinstance(value, float):
        value = value if value.is_integer() else float(f"{value:.{DIGITS}g}")
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    return int(value) if isinstance(value, bson.Int64) else value


def _access_paths(plan: QueryPlan) -> str:
    """Describes a plan by what it reads. Stages' names and order differ by series for the same work.

    Only one engine says how it would join, so a join is judged by its cost.
    """
    paths = set()
    for step in walk(plan.steps):
        if step.index and not step.joins:
            paths.add(f"index {step.index}")
        elif step.scans and not step.joins:
            paths.add("collection scan")
        elif step.stage.endswith("CLUSTERED_IXSCAN"):
            paths.add("clustered key")
    return ", ".join([*sorted(paths), *["sort in memory"] * plan.sorts_in_memory]) or "no scan"


def _name_of(error: PyMongoError | BSONError) -> str:
    if isinstance(error, PyMongoError) and error.timeout:
        return TIMED_OUT
    if isinstance(error, OperationFailure):
        return (error.details or {}).get("codeName") or f"Error{error.code}"
    return "ConnectionLost" if isinstance(error, ConnectionFailure) else type(error).__name__
