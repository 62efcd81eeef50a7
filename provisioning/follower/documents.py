"""Reads and writes documents as bytes, which no decoder has reinterpreted.

A key is the document `{_id: ...}`, also as bytes.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import bson
from bson import Timestamp
from bson.raw_bson import RawBSONDocument
from pymongo.collection import Collection
from pymongo.errors import PyMongoError, WriteConcernError

from provisioning.drivers import majority
from provisioning.drivers.connections import Document
from provisioning.drivers.oplog import timestamp_of
from provisioning.drivers.raw_documents import TOLERANT
from provisioning.follower.errors import PASSING

Documents = Collection[Document]

# A command takes 100,000 documents, and a query 16 MB.
BATCH_DOCUMENTS, BATCH_BYTES = 20_000, 8 * 2**20
# The bytes of a field that holds Timestamp(0, 0). Other values can contain them too.
EMPTY_TIMESTAMP = re.compile(rb"\x11[^\x00\x11]*\x00{9}")
# By BSON type, the size of an `_id`: fixed, or this much more than the length that it begins with.
FIXED_SIZES = {0x01: 8, 0x07: 12, 0x09: 8, 0x10: 4, 0x12: 8}
BEYOND_LENGTH = {0x02: 4, 0x03: 0, 0x05: 5}


@dataclass(frozen=True)
class Reading:
    """The state of a source that a read sees. By default, whatever it holds now."""

    concern: Document = field(default_factory=dict)
    # 4.4 reads from a snapshot only in a transaction.
    in_transaction: bool = False

    @classmethod
    def since(cls, position: int) -> "Reading":
        """Sees every write up to the position, and none that can be rolled back."""
        return cls({"level": "majority", "afterClusterTime": timestamp_of(position)} if position else {})

    @classmethod
    def at(cls, position: int, in_transaction: bool) -> "Reading":
        return cls({"level": "snapshot", "atClusterTime": timestamp_of(position)}, in_transaction)


NOW = Reading()


@dataclass(frozen=True)
class Rejection:
    key: bytes
    # MongoDB's write error.
    error: Document


def key_of(document: bytes) -> bytes:
    kind = document[4]
    if document[5:9] != b"_id\0" or not (kind in FIXED_SIZES or kind in BEYOND_LENGTH):
        return bson.encode({"_id": RawBSONDocument(document, TOLERANT).get("_id")})
    size = FIXED_SIZES.get(kind) or int.from_bytes(document[9:13], "little") + BEYOND_LENGTH[kind]
    return (size + 10).to_bytes(4, "little") + document[4 : 9 + size] + b"\0"


def scan(collection: Documents, reading: Reading = NOW, match: Any = None) -> Iterator[list[bytes]]:
    """Yields a collection's documents in natural order, at most 16 MB at a time."""
    database, name = collection.database, collection.name
    body = {"find": name, "filter": match or {}, "batchSize": BATCH_DOCUMENTS}
    body |= {"readConcern": reading.concern} if reading.concern else {}
    with database.client.start_session(causal_consistency=False) as session:
        if reading.in_transaction:
            session.start_transaction()
        cursor_id = 0
        try:
            while True:
                cursor = database.command(body, codec_options=TOLERANT, session=session)["cursor"]
                cursor_id = cursor["id"]
                # A time series' cursor is on its buckets.
                name = cursor["ns"].partition(".")[2]
                if batch := cursor["nextBatch" if "getMore" in body else "firstBatch"]:
                    yield [bytes(document.raw) for document in batch]
                if not cursor_id:
                    return
                body = {"getMore": cursor_id, "collection": name, "batchSize": BATCH_DOCUMENTS}
        finally:
            if cursor_id:
                with suppress(PyMongoError):
                    database.command("killCursors", name, cursors=[cursor_id], session=session)


def fetch(collection: Documents, keys: Iterable[bytes], reading: Reading = NOW) -> Iterator[list[bytes]]:
    """Yields the documents that have these keys, in batches."""
    for some in in_batches(keys):
        yield from scan(collection, reading, _one_of(some))


def insert(collection: Documents, documents: Iterable[bytes], is_series: bool = False) -> list[Rejection]:
    """Inserts documents unaltered and in their order, and returns those that MongoDB refused."""
    rejections = []
    for batch in in_batches(documents):
        body = {"insert": collection.name, "documents": list(map(RawBSONDocument, batch))}
        errors = _write(collection, body | ({} if is_series else {"bypassDocumentValidation": True}))
        rejections += [Rejection(key_of(batch[index]), error) for index, error in errors.items()]
        if not is_series:
            _restore_empty_timestamps(collection, (d for n, d in enumerate(batch) if n not in errors))
    return rejections


def replace(collection: Documents, documents: Iterable[bytes]) -> list[Rejection]:
    """Replaces the documents that exist, which keeps their places in a capped collection."""
    rejections = []
    for batch in in_batches(documents):
        updates = [{"q": RawBSONDocument(key_of(each)), "u": RawBSONDocument(each)} for each in batch]
        errors = _update(collection, updates)
        rejections += [Rejection(key_of(batch[index]), error) for index, error in errors.items()]
        _restore_empty_timestamps(collection, batch)
    return rejections


def delete(collection: Documents, keys: Iterable[bytes]) -> None:
    for some in in_batches(keys):
        body = {"delete": collection.name, "deletes": [{"q": _one_of(some), "limit": 0}]}
        for error in _write(collection, body).values():
            raise WriteConcernError(error["errmsg"], error["code"], error)


def comment_for(database: str) -> str:
    """Returns the comment by which these writes to a database can be found among its running operations."""
    return f"changeover follower {database}"


def in_batches(documents: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for document in documents:
        if batch and (size + len(document) > BATCH_BYTES or len(batch) == BATCH_DOCUMENTS):
            yield batch
            batch, size = [], 0
        batch.append(document)
        size += len(document)
    if batch:
        yield batch


def _one_of(keys: Sequence[bytes]) -> RawBSONDocument:
    """Returns `{_id: {$in: [...]}}`, with each value as the bytes that it had."""
    values = b"".join([b"%c%d\0%b" % (key[4], n, key[9:-1]) for n, key in enumerate(keys)])
    return RawBSONDocument(_document(b"\x03_id\0" + _document(b"\x04$in\0" + _document(values))))


def _document(elements: bytes) -> bytes:
    return (len(elements) + 5).to_bytes(4, "little") + elements + b"\0"


def _restore_empty_timestamps(collection: Documents, documents: Iterable[bytes]) -> None:
    """MongoDB puts the time in place of a Timestamp(0, 0), unless `$set` writes it."""
    updates = []
    for document in filter(EMPTY_TIMESTAMP.search, documents):
        fields = RawBSONDocument(document, TOLERANT).items()
        if empty := {name: value for name, value in fields if value == Timestamp(0, 0) and name != "_id"}:
            updates.append({"q": RawBSONDocument(key_of(document)), "u": {"$set": empty}})
    if updates:
        _update(collection, updates)


def _update(collection: Documents, updates: Sequence[object]) -> dict[int, Document]:
    return _write(
        collection, {"update": collection.name, "updates": updates, "bypassDocumentValidation": True}
    )


def _write(collection: Documents, body: Document) -> dict[int, Document]:
    """Returns the write errors by index. An election cannot undo the rest."""
    database = collection.database
    options = {"ordered": False, "comment": comment_for(database.name)}
    reply = majority.command(database, body | options, codec_options=TOLERANT)
    for error in reply.get("writeErrors", ()):
        # A router reports a shard's election so.
        if error["code"] in PASSING:
            raise WriteConcernError(error["errmsg"], error["code"])
    return {e["index"]: {"code": e["code"], "errmsg": e["errmsg"]} for e in reply.get("writeErrors", ())}
