"""A source's change stream, cut down to which document or collection changed.

A position is a cluster time as one number. Reading again from one repeats its own changes, which is harmless.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pymongo.errors import NotPrimaryError, OperationFailure, PyMongoError

from provisioning.drivers.connections import Client, Document
from provisioning.drivers.oplog import position_of, timestamp_of
from provisioning.drivers.raw_documents import TOLERANT
from provisioning.drivers.sources import NOT_PERMITTED

WRITES = ("insert", "update", "replace", "delete")
# After these, the collection under a name is another one, or none.
REPLACEMENTS = ("drop", "rename")
BATCH_CHANGES = 20_000
# The wire versions of 5.0 and 6.0.
WIRE_5, WIRE_6 = 13, 17
# A larger document is left out, since an event has at most 16 MB.
SMALL = {"$lt": [{"$bsonSize": "$fullDocument"}, 2**20]}
FIELDS = {
    "at": "$clusterTime",
    "kind": "$operationType",
    "db": "$ns.db",
    "coll": "$ns.coll",
    "to": 1,
    "txnNumber": 1,
    "key": {"_id": "$documentKey._id"},
    "document": {"$cond": [SMALL, "$fullDocument", "$$REMOVE"]},
}


class Change(NamedTuple):
    position: int
    # MongoDB's operationType. A rename is one change for each of its two names.
    kind: str
    database: str
    collection: str
    key: bytes = b""
    # What an insert or a replacement wrote, unless it is large.
    document: bytes | None = None
    in_transaction: bool = False


def now(client: Client, is_exact: bool = True) -> int:
    """Returns a position past every write that has been acknowledged, or 0 for a standalone."""
    hello = client.admin.command("hello")
    if hello.get("msg") == "isdbgrid":
        # A router knows the time of writes through other routers only once it has asked each shard.
        reply = client.admin.command("listDatabases", nameOnly=True) if is_exact else hello
        return position_of(reply["$clusterTime"]["clusterTime"])
    if not hello["isWritablePrimary"]:
        raise NotPrimaryError("the source's primary has stepped down")
    return position_of(hello["lastWrite"]["opTime"]["ts"]) if "setName" in hello else 0


class Changes:
    """The changes to some databases from a position on. With `has_all`, to those that are made later too."""

    def __init__(self, client: Client, databases: Sequence[str], start: int, has_all: bool = False) -> None:
        # Only from 6.0 on are there events for indexes, options and views.
        is_expanded = client.admin.command("hello")["maxWireVersion"] >= WIRE_6
        options: Document = {"showExpandedEvents": True} if is_expanded else {}
        self._streams: list[_Stream] = []
        self._unread: list[Change] = []
        # Every change up to this position has been returned.
        self.position = start - 1
        if has_all or len(databases) > 1:
            named = {"$in": list(databases)}
            match = {} if has_all else {"$or": [{"ns.db": named}, {"to.db": named}]}
            try:
                self._streams = [
                    _Stream(client, "admin", options | {"allChangesForCluster": True}, start, match)
                ]
            except OperationFailure as error:
                if error.code not in NOT_PERMITTED:
                    raise
        # One stream for all reads the oplog once, but takes the right to read every database.
        self.is_shared = bool(self._streams)
        self._streams = self._streams or [_Stream(client, name, options, start, {}) for name in databases]

    def read(self, wait_seconds: float = 0, until: int | None = None) -> list[Change]:
        """Returns the next changes, in order within each database. Those after `until` are kept for later."""
        changes, self._unread = self._unread, []
        behind = [stream for stream in self._streams if until is None or stream.position < until]
        for stream in behind:
            changes += stream.read(0 if changes else wait_seconds / len(behind))
        self.position = min((stream.position for stream in self._streams), default=self.position)
        if until is None:
            return changes
        self.position = min(self.position, until)
        self._unread = [change for change in changes if change.position > until]
        return [change for change in changes if change.position <= until]

    def close(self) -> None:
        for stream in self._streams:
            stream.close()


class _Stream:
    def __init__(self, client: Client, database: str, options: Document, start: int, match: Document) -> None:
        self._database, self._options, self._match = client[database], options, match
        self._session = client.start_session(causal_consistency=False)
        self.position = start - 1
        self._open({"startAtOperationTime": timestamp_of(start)})

    def _open(self, start: Document) -> None:
        pipeline = [{"$changeStream": self._options | start}, {"$match": self._match}, {"$project": FIELDS}]
        self._cursor = self._command({"aggregate": 1, "pipeline": pipeline, "cursor": {"batchSize": 0}})

    def _command(self, body: Document) -> Mapping[str, Any]:
        return self._database.command(body, codec_options=TOLERANT, session=self._session)["cursor"]

    def read(self, wait_seconds: float) -> list[Change]:
        limits = {"batchSize": BATCH_CHANGES, "maxTimeMS": max(1, round(wait_seconds * 1000))}
        self._cursor = self._command({"getMore": self._cursor["id"], "collection": "$cmd.aggregate"} | limits)
        events, token = self._cursor["nextBatch"], self._cursor.get("postBatchResumeToken")
        changes = [change for event in events for change in _changes_in(event)]
        if token:
            # A token begins with a type byte and its time. More events of that time may follow.
            self.position = max(self.position, int(token["_data"][2:18], 16) - bool(events))
        if not self._cursor["id"]:
            # The database was dropped, which ends its stream.
            self._open({"startAfter": events[-1]["_id"] if events else token})
        return changes

    def close(self) -> None:
        with self._session, suppress(PyMongoError):
            body = {"killCursors": "$cmd.aggregate", "cursors": [self._cursor["id"]]}
            self._database.command(body, session=self._session)


def _changes_in(event: Mapping[str, Any]) -> list[Change]:
    fields = dict(event.items())
    if "db" not in fields:
        return []
    about = (position_of(fields["at"]), fields["kind"])
    if fields["kind"] in WRITES:
        document = fields.get("document")
        written = (bytes(fields["key"].raw), None if document is None else bytes(document.raw))
        return [Change(*about, fields["db"], fields["coll"], *written, "txnNumber" in fields)]
    renamed = [Change(*about, to["db"], to["coll"])] if (to := fields.get("to")) else []
    return [Change(*about, fields["db"], fields.get("coll", "")), *renamed]
