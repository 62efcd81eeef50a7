"""A shape before and after the index that was built for it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from django.db import transaction
from django.utils import timezone
from pymongo.database import Database as MongoDatabase
from pymongo.errors import PyMongoError

from controlplane.refusals import Refusal
from insights.advice.report import collections_for
from insights.advice.rules.figures import Figures, Outcome
from insights.advice.rules.needs import needs_of, serves
from insights.advice.rules.shapes import Shape, command_of, query_of, shape_of
from insights.as_customer import as_customer, run_command
from insights.indexes.counters import data_members
from insights.indexes.survey import survey
from insights.profiler.collector import collect_if_on
from insights.profiler.entries import is_the_applications, newest_first
from insights.profiler.levels import switch_members
from insights.profiler.models import Profiler, SlowShape
from insights.profiler.services import profiler_of
from provisioning.drivers.connections import Document
from provisioning.models import Database

TRIAL_SECONDS = 10
SEARCHED_ENTRIES = 5000


@dataclass(frozen=True)
class Comparison:
    shape: Shape
    index: str
    built_at: datetime
    plan_before: str
    before: Figures
    after: Figures | None
    # Until the application runs the shape again, `after` is its last slow operation, explained anew.
    is_trial: bool

    @classmethod
    def of(cls, row: SlowShape) -> "Comparison | None":
        if not (row.comparison and row.improved_at):
            return None
        stored = row.comparison
        after = stored["after"] or stored["trial"]
        return cls(
            row.slow.shape,
            stored["index"],
            row.improved_at,
            stored["plan_before"],
            Figures.load(stored["before"], row.slow.shape),
            Figures.load(after, row.slow.shape) if after else None,
            is_trial=bool(after) and not stored["after"],
        )

    @property
    def outcome(self) -> Outcome | None:
        return self.after.against(self.before) if self.after else None


def begin(database: Database, collection: str, name: str) -> None:
    """Start a comparison for every shape that wasted work and that only this new index serves."""
    collect_if_on(database)
    rows = [row for row in SlowShape.of(database) if row.totals["wasteful"]]
    shapes = [row.slow for row in rows]
    found = survey(database, [collection, *(slow.shape.collection for slow in shapes)])
    collections = collections_for(database, found, shapes)
    indexes = collections[collection].indexes if collection in collections else ()
    if not (index := next((index for index in indexes if index.name == name), None)):
        return
    helped = {
        slow.shape.digest: slow.shape
        for slow in shapes
        for need in needs_of(slow, collections)
        if need.collection == collection
        and [other.name for other in indexes if not other.is_hidden and serves(other, need)] == [name]
    }
    if helped:
        _mark(database, {"index": name, "pattern": index.pattern}, _trials(database, helped))


def _mark(database: Database, index: Document, trials: Mapping[str, Document]) -> None:
    with transaction.atomic():
        # The collector's lock.
        Profiler.objects.select_for_update(no_key=True).filter(database=database).first()
        for row in SlowShape.of(database).filter(digest__in=trials):
            row.comparison = (
                index | _before(row, index["pattern"]) | {"trial": trials[row.digest], "after": {}}
            )
            row.improved_at = timezone.now()
            row.save(update_fields=["comparison", "improved_at"])
    if (profiler := profiler_of(database)).enabled:
        switch_members(profiler)


def _before(row: SlowShape, pattern: str) -> Document:
    """Return a shape's figures and plan, without the operations that have already run on the new index."""
    plans = [own.plan for own in row.by_plan if pattern not in own.plan]
    if not plans:
        return {"before": row.totals, "plan_before": row.slow.plan}
    totals = sum((Figures(**row.totals_by_plan[plan]) for plan in plans), Figures())
    return {"before": vars(totals), "plan_before": plans[0]}


def _trials(database: Database, shapes: Mapping[str, Shape]) -> dict[str, Document]:
    """Explain one example of each shape that still has a profiler entry. No value is kept."""
    examples: dict[str, Document] = {}
    for member in data_members(database):
        if len(examples) < len(shapes):
            with suppress(PyMongoError, Refusal), as_customer(database, member=member.address) as db:
                examples = dict(_examples(db, shapes)) | examples
    trials: dict[str, Document] = {digest: {} for digest in shapes}
    with suppress(PyMongoError, Refusal), as_customer(database, timeout=TRIAL_SECONDS) as db:
        for digest, entry in examples.items():
            with suppress(PyMongoError):
                trials[digest] = vars(_explained(db, shapes[digest].collection, entry))
    return trials


def _examples(db: MongoDatabase[Document], shapes: Mapping[str, Shape]) -> Iterator[tuple[str, Document]]:
    wanted, namespaces = set(shapes), sorted({f"{db.name}.{shape.collection}" for shape in shapes.values()})
    for entry in islice(newest_first(db, {"ns": {"$in": namespaces}}), SEARCHED_ENTRIES):
        if is_the_applications(entry) and (digest := shape_of(entry).digest) in wanted:
            yield digest, entry
            wanted.remove(digest)
            if not wanted:
                return


def _explained(db: MongoDatabase[Document], collection: str, entry: Document) -> Figures:
    explaining = {"explain": _as_read(collection, entry), "verbosity": "executionStats"}
    answer = run_command(db, explaining)
    stages = answer.get("stages") or [{"$cursor": answer}]
    stats = stages[0].get("$cursor", {}).get("executionStats", {})
    joins = [stage for stage in stages if "$lookup" in stage]
    keys, documents = (
        sum(part.get(name, 0) for part in (stats, *joins))
        for name in ("totalKeysExamined", "totalDocsExamined")
    )
    returned = stages[-1].get("nReturned", stats.get("nReturned", 0))
    millis = stats.get("executionTimeMillis", 0)
    return Figures(1, millis, millis, keys, documents, returned)


def _as_read(collection: str, entry: Document) -> Document:
    """Build a read-only command that finds the same documents as the entry's did."""
    command, query = command_of(entry), query_of(entry)
    common = {name: command[name] for name in ("collation", "hint", "let") if command.get(name)}
    if query.pipeline:
        stages = [stage for stage in query.pipeline if not {"$out", "$merge"} & stage.keys()]
        return {"aggregate": collection, "pipeline": stages, "cursor": {}} | common
    if query.operation == "count":
        return {"count": collection, "query": query.filter} | common
    if query.operation == "distinct":
        return {"distinct": collection, "key": command.get("key"), "query": query.filter} | common
    takes_one = query.operation.lower() == "findandmodify" or command.get("multi") is False
    bounds = {name: command[name] for name in ("limit", "skip", "projection") if command.get(name)}
    find = {"find": collection, "filter": query.filter, "sort": query.sort}
    return find | common | bounds | ({"limit": 1} if takes_one else {})
