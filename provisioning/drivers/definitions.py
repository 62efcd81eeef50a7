"""A namespace's collections, views and indexes, in words that every series accepts."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pymongo
from pymongo.database import Database

from provisioning.drivers import majority
from provisioning.drivers.connections import Document
from provisioning.drivers.listings import list_collections, list_indexes
from provisioning.drivers.raw_documents import TOLERANT

INDEX_BUILD_SECONDS = 24 * 3600
LISTING_THREADS = 16
# Of a time series or a clustered collection, which has no TTL index.
EXPIRY = "expireAfterSeconds"
FUNCTIONS = "system.js"
SIMPLE = {"locale": "simple"}
# How one server stores a thing, or what only servers of long ago obeyed. The target chooses its own.
STORAGE_OPTIONS = ("autoIndexId", "flags", "recordIdsReplicated", "recordPreImages")
STORAGE_INDEX_FIELDS = ("v", "ns", "background", "safe", "dropDups", "2dsphereIndexVersion")
# Queries, which stay raw BSON: a dict would keep only the last of two conditions on one field.
QUERIES = ("pipeline", "validator", "partialFilterExpression")
# The largest size that MongoDB takes, and how it stores "any number of documents".
NO_CAPPED_SIZE, NO_CAPPED_MAX = 2**50, 2**31 - 1


@dataclass(frozen=True)
class Definition:
    name: str
    # "collection", "view" or "timeseries".
    kind: str
    options: Document
    indexes: dict[str, Document]
    # It changes when the collection is replaced under its name, as by $out.
    uuid: bytes | None
    # An index build is under way. It may yet fail, so it is not among the indexes.
    is_building: bool = field(default=False, compare=False)

    @property
    def is_capped(self) -> bool:
        return bool(self.options.get("capped"))

    @property
    def has_ttl(self) -> bool:
        return any(EXPIRY in each for each in (self.options, *self.indexes.values()))

    def create(self, database: Database[Document]) -> None:
        if self.name == FUNCTIONS and database.list_collection_names(filter={"name": FUNCTIONS}):
            return
        majority.command(database, {"create": self.name, **self.options})
        if self.kind == "timeseries":
            # From 6.3 on it is born with an index, which the source may not have.
            database[self.name].drop_indexes()

    def build_indexes(self, database: Database[Document]) -> None:
        # An index that names no collation would inherit the collection's.
        simple = {"collation": SIMPLE} if "collation" in self.options else {}
        wanted = [
            simple | index | {"key": dict(index["key"])}
            for name, index in self.indexes.items()
            if name != "_id_" and not index.get("clustered")
        ]
        if wanted:
            with pymongo.timeout(INDEX_BUILD_SECONDS):
                majority.command(database, {"createIndexes": self.name, "indexes": wanted})

    def has_options_of(self, other: "Definition") -> bool:
        return self.kind == other.kind and _comparable(self.options) == _comparable(other.options)

    def difference_from(self, copy: "Definition | None") -> str | None:
        if not copy:
            return f"{self.name} is missing"
        if not self.has_options_of(copy):
            return f"{self.name} has other options"
        for name in sorted(self.indexes.keys() | copy.indexes.keys()):
            if self.indexes.get(name) != copy.indexes.get(name):
                return f"the index {name} of {self.name} differs"
        return None


def read(database: Database[Document], only: Collection[str] | None = None) -> dict[str, Definition]:
    match = None if only is None else {"name": {"$in": list(only)}}
    listed = sorted(
        map(_decoded, list_collections(database, match, TOLERANT)), key=lambda entry: entry["name"]
    )
    # Each collection's indexes are a round trip, and a source may be far away.
    with ThreadPoolExecutor(LISTING_THREADS if len(listed) > 50 else 1) as pool:
        return {
            each.name: each for each in pool.map(partial(_definition, database), filter(is_customers, listed))
        }


def _decoded(raw: Mapping[str, Any]) -> Document:
    """Decode all but the queries, which are then sent and compared byte for byte."""
    return {
        name: _decoded(value) if isinstance(value, Mapping) and name not in QUERIES else value
        for name, value in raw.items()
    }


def is_customers(entry: Document) -> bool:
    # $out fills a temporary collection, and then renames it.
    is_temporary = entry["options"].get("temp")
    return not is_temporary and (entry["name"] == FUNCTIONS or not entry["name"].startswith("system."))


def _definition(database: Database[Document], entry: Mapping[str, Any]) -> Definition:
    name, kind = entry["name"], entry["type"]
    options = _with_portable_collation(without(entry["options"], *STORAGE_OPTIONS))
    if "granularity" in options.get("timeseries", {}):
        # They follow from it, and not every series lets them be said as well.
        options["timeseries"] = without(
            options["timeseries"], "bucketMaxSpanSeconds", "bucketRoundingSeconds"
        )
    indexes = [] if kind == "view" else list_indexes(database, name, TOLERANT, includeBuildUUIDs=True)
    by_name = {index["name"]: _index(_decoded(index)) for index in indexes if "buildUUID" not in index}
    uuid = entry.get("info", {}).get("uuid")
    return Definition(name, kind, options, by_name, uuid and bytes(uuid), len(by_name) < len(indexes))


def _index(listed: Document) -> Document:
    if listed.get("clustered"):
        # The collection's options define it, and each series repeats a different part of them here.
        return {"clustered": True}
    # As a list, because the order of the keys counts.
    index = without(listed, *STORAGE_INDEX_FIELDS) | {"key": list(listed["key"].items())}
    return _with_portable_collation(index)


def _with_portable_collation(spec: Document) -> Document:
    if spec.get("collation", SIMPLE) == SIMPLE:
        return without(spec, "collation")
    # The version is that of the build's ICU library, and a server refuses any but its own.
    return spec | {"collation": without(spec["collation"], "version")}


def _comparable(options: Document) -> Document:
    # 6.0 rounds a capped collection's size up to a multiple of 256.
    return options | {"size": -(-options.get("size", 0) // 256), "max": options.get("max") or NO_CAPPED_MAX}


def without(document: Document, *names: str) -> Document:
    return {name: value for name, value in document.items() if name not in names}
