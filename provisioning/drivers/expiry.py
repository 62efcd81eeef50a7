"""A namespace's TTLs, and the two ways to keep them from deleting documents.

A server's TTL monitor can be switched off, which changes no definition. It serves every namespace, so in a
shared server each TTL is suspended instead: it is set so far off that nothing is that old. So are those of
collections that are restored among others.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import pymongo
from pymongo.database import Database
from pymongo.errors import PyMongoError

from provisioning.drivers.connections import Document, Endpoint, command, connected
from provisioning.drivers.listings import list_collections, list_indexes

SECONDS = "expireAfterSeconds"
# The most that an index takes. A time series or a clustered collection takes less than the time since 1970.
FAR_OFF_FOR_INDEX, FAR_OFF_FOR_COLLECTION = 2**31 - 1, 1_700_000_000
# A customer may have set the most on other collections. This much less tells a suspended TTL from those.
MARK = 646
TIMEOUT_SECONDS = 120
COUNT_SECONDS = 5


@dataclass(frozen=True)
class Ttl:
    collection: str
    # Empty if it is an option of the collection: a time series, or a clustered one.
    index: str
    field: str
    seconds: int
    # Empty for the database's own namespace.
    database: str = ""
    mark: int = 0

    @property
    def far_off(self) -> int:
        return (FAR_OFF_FOR_INDEX if self.index else FAR_OFF_FOR_COLLECTION) - self.mark


def switch_monitor(member: Endpoint, is_on: bool) -> None:
    command(member, {"setParameter": 1, "ttlMonitorEnabled": is_on})


def exists(server: Endpoint, namespace: str) -> bool:
    with connected(server, TIMEOUT_SECONDS) as client:
        return any(_ttls(client[namespace]))


def suspend(server: Endpoint, namespace: str, among: Collection[str] | None = None) -> list[Ttl]:
    """Push the TTLs of a namespace, or of some collections, far off, and return them as they were."""
    with connected(server, TIMEOUT_SECONDS) as client:
        listed = [
            replace(ttl, mark=0 if among is None else MARK) for ttl, _ in _ttls(client[namespace], among)
        ]
        found = [ttl for ttl in listed if ttl.seconds < ttl.far_off]
        for ttl in found:
            _set(client[namespace], replace(ttl, seconds=ttl.far_off))
    return found


def of_database(suspended: Sequence[Ttl], name: str, own: str) -> list[Ttl]:
    return [ttl for ttl in suspended if (ttl.database or own) == name]


def reinstate(server: Endpoint, namespace: str, suspended: Sequence[Ttl]) -> None:
    """Restore suspended TTLs, except those that the customer has changed or dropped meanwhile."""
    for name in {ttl.database or namespace for ttl in suspended}:
        with connected(server, TIMEOUT_SECONDS) as client:
            for ttl, _ in list(_ttls(client[name])):
                if (original := _original(ttl, of_database(suspended, name, namespace))) != ttl:
                    _set(client[name], original)


def expired(
    server: Endpoint, namespace: str, suspended: Sequence[Ttl], only_suspended: bool = False
) -> list[tuple[Ttl, int | None]]:
    """Return each TTL as it will resume, with the number of documents due now, or None if too slow."""
    with connected(server, 20) as client:
        found = [
            (_original(ttl, suspended), only)
            for ttl, only in _ttls(client[namespace])
            if not only_suspended or _original(ttl, suspended) != ttl
        ]
        return [
            (ttl, _count(client[namespace], ttl, only, COUNT_SECONDS / len(found))) for ttl, only in found
        ]


def _count(database: Database[Document], ttl: Ttl, only: Document, seconds: float) -> int | None:
    old = {ttl.field: {"$lt": datetime.now(UTC) - timedelta(seconds=ttl.seconds)}}
    try:
        with pymongo.timeout(seconds):
            return database[ttl.collection].count_documents({"$and": [old, only]})
    except PyMongoError as error:
        if not error.timeout:
            raise
        return None


def _original(ttl: Ttl, suspended: Sequence[Ttl]) -> Ttl:
    """Return a TTL as it was before suspension; for a renamed collection, the longest it can have been."""
    alike = [
        each
        for each in suspended
        if (each.index, each.field, each.far_off) == (ttl.index, ttl.field, ttl.seconds)
    ]
    if not alike:
        return ttl
    same = [each for each in alike if each.collection == ttl.collection]
    return replace(ttl, seconds=max(each.seconds for each in same or alike))


def _ttls(
    database: Database[Document], among: Collection[str] | None = None
) -> Iterator[tuple[Ttl, Document]]:
    """Yield each TTL with its partial filter."""
    for entry in sorted(list_collections(database), key=lambda entry: entry["name"]):
        name, options = entry["name"], entry["options"]
        if entry["type"] == "view" or name.startswith("system.") or (among is not None and name not in among):
            continue
        if SECONDS in options:
            field = options.get("timeseries", {}).get("timeField", "_id")
            yield Ttl(name, "", field, _whole(options[SECONDS])), {}
        for index in list_indexes(database, name):
            if SECONDS in index and not index.get("clustered"):
                ttl = Ttl(name, index["name"], next(iter(index["key"])), _whole(index[SECONDS]))
                yield ttl, index.get("partialFilterExpression", {})


def _whole(seconds: object) -> int:
    # Before 8.0 it can be any kind of number. MongoDB treats NaN as the largest.
    return int(min(FAR_OFF_FOR_INDEX, float(str(seconds))))


def _set(database: Database[Document], ttl: Ttl) -> None:
    change = {"index": {"name": ttl.index, SECONDS: ttl.seconds}} if ttl.index else {SECONDS: ttl.seconds}
    database.command({"collMod": ttl.collection} | change)
