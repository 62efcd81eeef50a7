"""A namespace's TTLs, and the two ways to keep them from deleting documents.

A server's TTL monitor can be switched off, which changes no definition. It serves every namespace, so in a
shared server each TTL is suspended instead: it is set so far off that nothing is that old.
"""

from collections.abc import Iterator, Sequence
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
TIMEOUT_SECONDS = 120
COUNT_SECONDS = 5


@dataclass(frozen=True)
class Ttl:
    collection: str
    # Empty if it is an option of the collection: a time series, or a clustered one.
    index: str
    field: str
    seconds: int

    @property
    def far_off(self) -> int:
        return FAR_OFF_FOR_INDEX if self.index else FAR_OFF_FOR_COLLECTION


def switch_monitor(member: Endpoint, is_on: bool) -> None:
    command(member, {"setParameter": 1, "ttlMonitorEnabled": is_on})


def exists(server: Endpoint, namespace: str) -> bool:
    with connected(server, TIMEOUT_SECONDS) as client:
        return any(_ttls(client[namespace]))


def suspend(server: Endpoint, namespace: str) -> list[Ttl]:
    """Push the namespace's TTLs far into the future, and return them as they were."""
    with connected(server, TIMEOUT_SECONDS) as client:
        found = [ttl for ttl, _ in _ttls(client[namespace]) if ttl.seconds < ttl.far_off]
        for ttl in found:
            _set(client[namespace], replace(ttl, seconds=ttl.far_off))
    return found


def reinstate(server: Endpoint, namespace: str, suspended: Sequence[Ttl]) -> None:
    """Restore suspended TTLs, except those that the customer has changed or dropped meanwhile."""
    if not suspended:
        return
    with connected(server, TIMEOUT_SECONDS) as client:
        for ttl, _ in list(_ttls(client[namespace])):
            if (original := _original(ttl, suspended)) != ttl:
                _set(client[namespace], original)


def expired(server: Endpoint, namespace: str, suspended: Sequence[Ttl]) -> list[tuple[Ttl, int | None]]:
    """Return each TTL as it will resume, with the number of documents due now, or None if too slow."""
    with connected(server, 20) as client:
        found = [(_original(ttl, suspended), only) for ttl, only in _ttls(client[namespace])]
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
    alike = [each for each in suspended if (each.index, each.field) == (ttl.index, ttl.field)]
    if ttl.seconds != ttl.far_off or not alike:
        return ttl
    same = [each for each in alike if each.collection == ttl.collection]
    return replace(ttl, seconds=max(each.seconds for each in same or alike))


def _ttls(database: Database[Document]) -> Iterator[tuple[Ttl, Document]]:
    """Yield each TTL with its partial filter."""
    for entry in sorted(list_collections(database), key=lambda entry: entry["name"]):
        name, options = entry["name"], entry["options"]
        if entry["type"] == "view" or name.startswith("system."):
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
