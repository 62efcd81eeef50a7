"""A database's indexes, with their size and use, read with the customer's rights."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from django.utils import timezone
from pymongo.database import Database as MongoDatabase
from pymongo.errors import PyMongoError

from controlplane.refusals import Refusal
from controlplane.text import bare
from insights.advice.rules.indexes import Collection, Index, Use, keys_of, prefixes
from insights.advice.rules.shapes import sources_of
from insights.as_customer import as_customer, primary_of, require_reachable
from insights.indexes import history
from insights.indexes.counters import Counter, collections_in, counters_in, data_members, unless_dropped
from insights.mongo_errors import mongo_refusals
from provisioning.drivers.connections import Document
from provisioning.drivers.listings import list_collections
from provisioning.models import Database

MAX_COLLECTIONS = 300
TIMEOUT_SECONDS = 20
SAMPLED_DOCUMENTS = 100
_NO_OPTIONS = ("v", "key", "name", "ns", "background")


@dataclass(frozen=True)
class Survey:
    collections: dict[str, Collection]
    # The addresses of members whose latest use could not be read.
    uncounted: tuple[str, ...] = ()
    # Collections beyond the limit.
    left_out: int = 0


def survey(
    database: Database, only: Container[str] | None = None, first: Container[str] = (), after: str = ""
) -> Survey:
    """Read the indexes of all collections, or of `only`, and update their history.

    `first` are never left out.
    """
    require_reachable(database, "indexes")
    primary = primary_of(database)
    with mongo_refusals(), as_customer(database, member=primary, timeout=TIMEOUT_SECONDS) as db:
        entries = collections_in(db)
        wanted = [name for name in entries if name > after and (only is None or name in only)]
        names = sorted(sorted(wanted, key=lambda name: name not in first)[:MAX_COLLECTIONS])
        by_member = {primary: counters_in(db, names)}
        storage = {name: _storage(db, name) for name in names}
        views = _views(db)
    uncounted = []
    for member in data_members(database):
        try:
            if member.address != primary:
                with as_customer(database, member=member.address, timeout=TIMEOUT_SECONDS) as db:
                    by_member[member.address] = counters_in(db, names)
        except (PyMongoError, Refusal):
            uncounted.append(member.address)
    uses = history.record(database, primary, by_member, names)
    collections = {
        name: replace(
            _collection(entries[name], storage[name], by_member[primary], uses), views=_over(name, views)
        )
        for name in names
    }
    return Survey(collections, tuple(uncounted), len(wanted) - len(names))


def survey_of(database: Database, typed: str) -> Survey:
    """Survey one collection, by its exact name if that exists and otherwise by the name cleaned up."""
    found = survey(database, [typed, bare(typed)])
    if typed in found.collections:
        return replace(found, collections={typed: found.collections[typed]})
    return found


def with_arrays(database: Database, paths: Mapping[str, set[str]], found: Survey) -> dict[str, Collection]:
    """Return the collections, with the arrays that a sample of each has on those paths."""
    collections = dict(found.collections)
    if paths := {name: asked for name, asked in paths.items() if asked and name in collections}:
        with mongo_refusals(), as_customer(database, timeout=TIMEOUT_SECONDS) as db:
            for name, asked in paths.items():
                collections[name] = replace(collections[name], arrays=_arrays(db, name, asked))
    return collections


def _arrays(db: MongoDatabase[Document], collection: str, paths: set[str]) -> frozenset[str]:
    asked = sorted({prefix for path in paths if "$" not in path for prefix in prefixes(path)})
    tests = {f"p{number}": {"$max": {"$isArray": [f"${path}"]}} for number, path in enumerate(asked)}
    pipeline: list[Document] = [{"$sample": {"size": SAMPLED_DOCUMENTS}}, {"$group": {"_id": None} | tests}]
    seen = next(db[collection].aggregate(pipeline), {})
    return frozenset(path for name, path in zip(tests, asked, strict=True) if seen.get(name))


def _views(db: MongoDatabase[Document]) -> dict[str, set[str]]:
    """Return the collections that each view reads."""
    options = {entry["name"]: entry["options"] for entry in list_collections(db, {"type": "view"})}
    return {name: {own["viewOn"], *sources_of(own["pipeline"])} for name, own in options.items()}


def _over(collection: str, views: Mapping[str, set[str]]) -> frozenset[str]:
    found = {collection}
    while further := {name for name, sources in views.items() if sources & found} - found:
        found |= further
    return frozenset(found - {collection})


def _storage(db: MongoDatabase[Document], collection: str) -> Document:
    kept = {"count": "$storageStats.count", "sizes": "$storageStats.indexSizes"}
    with unless_dropped():
        return next(db[collection].aggregate([{"$collStats": {"storageStats": {}}}, {"$project": kept}]), {})
    return {}


def _collection(
    entry: Document, storage: Document, counters: Sequence[Counter], uses: Mapping[history.Key, Use]
) -> Collection:
    name, options, uncounted = entry["name"], entry.get("options", {}), Use(0, timezone.now())
    indexes = [
        _index(counter.spec, uses.get(counter.key, uncounted), storage, counter.is_building)
        for counter in counters
        if counter.collection == name
    ]
    # Such a collection is its own _id index, of which no use is counted.
    if isinstance(clustered := options.get("clusteredIndex"), dict) and not any(i.is_id for i in indexes):
        indexes.append(_index(clustered | {"clustered": True}, uncounted, storage, False))
    return Collection(
        name,
        tuple(sorted(indexes, key=lambda index: (not index.is_id, index.name))),
        storage.get("count"),
        options.get("collation", {}),
        is_time_series=entry["type"] == "timeseries",
    )


def _index(spec: Document, use: Use, storage: Document, is_building: bool) -> Index:
    options = {name: value for name, value in spec.items() if name not in _NO_OPTIONS}
    size = int(storage.get("sizes", {}).get(spec["name"], 0))
    return Index(spec["name"], keys_of(spec["key"]), use, options, size, is_building)
