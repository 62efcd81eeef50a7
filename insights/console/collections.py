"""A database's collections, with their kinds, counts and sizes."""

from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import pymongo
from pymongo.database import Database as MongoDatabase
from pymongo.errors import ExecutionTimeout, NetworkTimeout, OperationFailure

from controlplane.text import bare
from insights.console.session import console_session
from provisioning.drivers.connections import Document
from provisioning.drivers.listings import NO_SUCH_COLLECTION, list_collections
from provisioning.models import Database

PAGE_SIZE = 50
COUNTING_SECONDS = 2


class Kind(StrEnum):
    PLAIN = "plain"
    CAPPED = "capped"
    GRIDFS = "gridfs"
    TIME_SERIES = "time_series"
    VIEW = "view"

    @property
    def label(self) -> str:
        return {Kind.PLAIN: "", Kind.GRIDFS: "GridFS"}.get(self, self.replace("_", " ").capitalize())

    @property
    def has_own_documents(self) -> bool:
        """Return whether documents are stored as such.

        A view computes them; a time series packs them in buckets.
        """
        return self not in (Kind.VIEW, Kind.TIME_SERIES)


@dataclass(frozen=True)
class Collection:
    name: str
    kind: Kind
    view_on: str | None = None
    capped_bytes: int | None = None
    documents: int | None = None
    data_bytes: int | None = None
    storage_bytes: int | None = None
    indexes: int | None = None
    index_bytes: int | None = None


@dataclass(frozen=True)
class Listing:
    page: list[Collection]
    names: list[str]
    next_offset: int | None


def listing(database: Database, offset: int = 0) -> Listing:
    """List the collections by name, and measure only those on the page."""
    with console_session(database) as db:
        found = {info["name"]: info for info in list_collections(db)}
        names = sorted(
            (name for name in found if not name.startswith("system.")), key=lambda n: (n.lower(), n)
        )
        end = offset + PAGE_SIZE
        page = [_measured(db, _described(found[name], found)) for name in names[offset:end]]
        # A time series keeps no count, and counting a large one takes long.
        with suppress(ExecutionTimeout, NetworkTimeout), pymongo.timeout(COUNTING_SECONDS):
            for number, each in enumerate(page):
                if each.kind == Kind.TIME_SERIES:
                    page[number] = replace(each, documents=db[each.name].count_documents({}))
    return Listing(page, names, end if end < len(names) else None)


def look_up(db: MongoDatabase[Document], typed: str) -> tuple[str, Kind | None]:
    """Return the collection name that is meant, and its kind, or None if it does not exist.

    Spaces and quotes around a name came with the paste, unless a collection is really named so.
    """
    for name in dict.fromkeys((typed, bare(typed))):
        for info in list_collections(db, {"name": name}):
            return name, _described(info, ()).kind
    return bare(typed), None


def _described(info: Mapping[str, Any], names: Container[str]) -> Collection:
    name, options = info["name"], info.get("options", {})
    bucket, _, part = name.rpartition(".")
    if info["type"] == "timeseries":
        return Collection(name, Kind.TIME_SERIES)
    if info["type"] == "view":
        return Collection(name, Kind.VIEW, view_on=options.get("viewOn"))
    if options.get("capped"):
        return Collection(name, Kind.CAPPED, capped_bytes=int(options["size"]))
    if part in ("files", "chunks") and f"{bucket}.files" in names and f"{bucket}.chunks" in names:
        return Collection(name, Kind.GRIDFS)
    return Collection(name, Kind.PLAIN)


def _measured(db: MongoDatabase[Document], collection: Collection) -> Collection:
    if collection.kind == Kind.VIEW:
        return collection
    # In a cluster, each shard that holds some of it answers for itself.
    wanted = {
        name: {"$max" if name == "nindexes" else "$sum": f"$storageStats.{name}"}
        for name in ("count", "size", "storageSize", "nindexes", "totalIndexSize", "numOrphanDocs")
    }
    stages = [{"$collStats": {"storageStats": {}}}, {"$group": {"_id": None} | wanted}]
    try:
        (stats,) = db.command("aggregate", collection.name, pipeline=stages, cursor={})["cursor"][
            "firstBatch"
        ]
    except OperationFailure as error:
        if error.code != NO_SUCH_COLLECTION:
            raise
        return collection
    return replace(
        collection,
        documents=None if collection.kind == Kind.TIME_SERIES else stats["count"] - stats["numOrphanDocs"],
        data_bytes=stats.get("size"),
        storage_bytes=stats.get("storageSize"),
        indexes=stats.get("nindexes"),
        index_bytes=stats.get("totalIndexSize"),
    )
