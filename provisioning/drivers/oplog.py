"""Reading a replica set's oplog. A position is an entry's timestamp as one number."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import pymongo
from bson import CodecOptions, Int64, Timestamp, decode_iter
from bson.raw_bson import RawBSONDocument
from pymongo.collection import Collection
from pymongo.errors import ConnectionFailure, PyMongoError

from provisioning.domain.versions import Series
from provisioning.drivers import majority
from provisioning.drivers.connections import Client, Endpoint, command, connected, new_client

RAW = CodecOptions(RawBSONDocument, tz_aware=True, tzinfo=UTC)
READ_SECONDS = 60


def position_of(timestamp: Timestamp) -> int:
    return timestamp.time << 32 | timestamp.inc


def timestamp_of(position: int) -> Timestamp:
    return Timestamp(*divmod(position, 2**32))


def of(client: Client) -> Collection[RawBSONDocument]:
    return client.local.get_collection("oplog.rs", RAW)  # type: ignore[return-value]


def entries_in(data: bytes) -> Iterator[RawBSONDocument]:
    return decode_iter(data, RAW)


def is_customers_write(entry: RawBSONDocument) -> bool:
    """Return whether an entry may change customers' data. Transactions are logged as commands on `admin`."""
    is_internal = entry["ns"].startswith(("config.", "admin.system.")) or entry.get("fromMigrate")
    return entry["op"] != "n" and not is_internal


def fcv_set_by(entry: RawBSONDocument) -> Series | None:
    """Return the FCV that an entry sets or begins to raise to, or None."""
    if entry["ns"] != "admin.system.version" or entry["o"].get("_id") != "featureCompatibilityVersion":
        return None
    return Series.of(entry["o"].get("targetVersion") or entry["o"]["version"])


def icu_named_by(entry: RawBSONDocument) -> str | None:
    """Return the ICU version in the collation of a collection, index or view that the entry creates."""
    return next(_icus_in(entry), None) if b"collation" in entry.raw else None


def _icus_in(entry: RawBSONDocument) -> Iterator[str]:
    if entry["op"] == "c" or entry["ns"].partition(".")[2] == "system.views":
        made = entry["o"]
        for definition in (made, *made.get("indexes", ())):
            if version := definition.get("collation", {}).get("version"):
                yield version
        for part in made.get("applyOps", ()):
            yield from _icus_in(part)


def advance_clock(member: Endpoint, position: int) -> None:
    """Make the member's next entry follow a position in the oplog of another part of its cluster."""
    # The members' own login needs no valid signature.
    unsigned = {"hash": bytes(20), "keyId": Int64(0)}
    # A kept client may be from before the set was formed, and then takes it to have no sessions.
    with new_client(member) as client, pymongo.timeout(30), client.start_session() as session:
        session.advance_cluster_time({"clusterTime": timestamp_of(position), "signature": unsigned})
        client.admin.command("ping", session=session)


def mark(primary: Endpoint, why: str) -> int:
    """Write a no-op entry and return its position. It and all before it are then safe from a rollback."""
    with connected(primary, 30) as client:
        answer = majority.command(client.admin, {"appendOplogNote": 1, "data": {"changeover": why}})
    return position_of(answer["operationTime"])


def committed(member: Endpoint) -> int:
    return position_of(command(member, {"hello": 1})["lastWrite"]["majorityOpTime"]["ts"])


@dataclass(frozen=True)
class Excerpt:
    # Not the position that was asked for, if every member has dropped that entry.
    after: int
    last: int
    last_at: datetime
    entries: bytes


def read_after(members: Sequence[Endpoint], position: int, most_bytes: int) -> Excerpt | None:
    """Read the majority-committed entries after a position, which cannot roll back.

    None if there are none.
    """
    hellos = {}
    for member in members:
        with suppress(PyMongoError):
            hellos[member] = command(member, {"hello": 1})
    primaries = [member for member, hello in hellos.items() if hello["isWritablePrimary"]]
    secondaries = [member for member, hello in hellos.items() if hello.get("secondary")]
    # A member that was synced lately has a shorter oplog than the others.
    holders = (member for member in (*primaries, *secondaries) if _first_position(member) <= position)
    if not (source := next(holders, None) or next(iter(primaries), None)):
        raise ConnectionFailure("no member that holds the oplog answers")
    return _read(source, position, hellos[source]["lastWrite"]["majorityOpTime"]["ts"], most_bytes)


def _first_position(member: Endpoint) -> int:
    with connected(member) as client:
        return position_of(next(of(client).find({}, {"ts": 1}).sort("$natural").limit(1))["ts"])


def _read(member: Endpoint, position: int, committed: Timestamp, most_bytes: int) -> Excerpt | None:
    wanted = {"ts": {"$gte": timestamp_of(position), "$lte": committed}}
    with connected(member, READ_SECONDS) as client, of(client).find(wanted) as cursor:
        first, last, entries = next(cursor, None), None, bytearray()
        for last in cursor:
            entries += last.raw
            if len(entries) >= most_bytes:
                break
    if not (first and last):
        return None
    return Excerpt(position_of(first["ts"]), position_of(last["ts"]), last["wall"], bytes(entries))
