"""Measures how much a filter keeps, for the operations whose profiler entry does not say.

A count, a distinct or a group returns little however many documents it needs, so what it returns cannot
tell whether an index would help. The filter is run here, while its values are at hand.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import pymongo
from bson.errors import BSONError
from pymongo.database import Database as MongoDatabase
from pymongo.errors import PyMongoError

from insights.advice.rules.figures import FAIR_RATIO, Figures
from insights.advice.rules.shapes import Shape, command_of, query_of
from insights.profiler.models import SlowShape
from provisioning.drivers.connections import Document
from provisioning.models import Database

# For one look at one member.
SECONDS, AT_A_LOOK = 2, 3
# Of a shape, this many operations are measured, and then one in a hundred.
AT_FIRST, ONE_IN = 20, 100
# Where more would have to be read, a sample stands in for the count.
COUNTED_DOCUMENTS, SAMPLED_DOCUMENTS = 20_000, 1000


def measure(
    database: Database, db: MongoDatabase[Document], entries: Sequence[Document], shapes: Mapping[int, Shape]
) -> dict[int, bool]:
    """Return, by record id, whether the filter discarded most of what was examined. Some are not measured."""
    unclear = {record: shape for record, shape in shapes.items() if shape.filter and shape.hides_matches}
    if not unclear:
        return {}
    rows = SlowShape.of(database).filter(digest__in={s.digest for s in unclear.values()})
    settled = {row.digest for row in rows if _is_settled(row.slow.figures)}
    tries: Counter[str] = Counter()
    found = {}
    with pymongo.timeout(SECONDS):
        for entry in sorted(entries, key=lambda entry: -entry["millis"]):
            shape = unclear.get(entry["$recordId"])
            if shape and shape.digest not in settled and tries[shape.digest] < AT_A_LOOK and _examined(entry):
                tries[shape.digest] += 1
                # A try that fails counts too, or it would be repeated for ever.
                found[entry["$recordId"]] = False
                try:
                    found[entry["$recordId"]] = _is_selective(db, shape.collection, entry)
                except (PyMongoError, BSONError) as error:
                    if getattr(error, "timeout", False):
                        break
    return found


def _is_settled(figures: Figures) -> bool:
    return bool(figures.selective) or figures.measured >= AT_FIRST + figures.count // ONE_IN


def _examined(entry: Document) -> int:
    return max(entry.get("keysExamined", 0), entry.get("docsExamined", 0))


def _is_selective(db: MongoDatabase[Document], name: str, entry: Document) -> bool:
    collection, query, command = db[name], query_of(entry), command_of(entry)
    options = {option: command[option] for option in ("collation", "let") if command.get(option)}
    total, scans = collection.estimated_document_count(), entry.get("planSummary", "").startswith("COLLSCAN")
    # A scan that stopped early is judged by the whole collection. A join's reads are in the entry's figures.
    examined = total if scans else min(_examined(entry), total)
    if examined <= COUNTED_DOCUMENTS:
        # On another index than the application's, it would count as a use of that one.
        hint = {"hint": command["hint"]} if command.get("hint") else {}
        matched: float = collection.count_documents(query.filter, limit=examined + 1, **options, **hint)
    else:
        stages: list[Document] = [{"$sample": {"size": SAMPLED_DOCUMENTS}}, {"$match": query.filter}]
        kept = next(collection.aggregate([*stages, {"$count": "n"}], **options), {"n": 0})["n"]
        matched = total * kept / SAMPLED_DOCUMENTS
    needed = matched if scans else min(matched, query.limit or matched)
    return examined > FAIR_RATIO * max(needed, 1)
