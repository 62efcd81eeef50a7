"""Copies a namespace to a new database, on any series, and checks what arrived.

The dump tools move the documents. Collections and indexes are made here, because the tools repeat the
source's words, which another series may not know. A time series travels as measurements for the same reason:
its buckets have a format that older series cannot read.
"""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import groupby

from bson import Timestamp
from bson.raw_bson import RawBSONDocument
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.errors import BulkWriteError, OperationFailure

from controlplane.home import Home
from controlplane.refusals import Refusal
from provisioning.domain.sandboxes import counted_bytes, too_large
from provisioning.domain.text import counted, some
from provisioning.drivers import definitions, dumps, raw_documents
from provisioning.drivers.connections import Client, Document, Endpoint, command
from provisioning.drivers.definitions import Definition
from provisioning.drivers.dumps import NamespaceAddress, Say, ToolFailed
from provisioning.drivers.raw_documents import Tally

SAY_EVERY_SECONDS = 1
MAX_NAMED = 5
DUPLICATE_KEY, UNKNOWN_FIELD = 11000, 40415
# The bytes of a field that holds Timestamp(0, 0). Other values can contain them too.
EMPTY_TIMESTAMP = re.compile(rb"\x11[^\x00\x11]*\x00{9}")
# The server was busy, stopping, changing its role or still finishing an earlier try's write.
PASSING_CODES = (24, 46, 48, 50, 64, 91, 112, 189, 215, 262, 276, 365, 11600, 11601, 11602, 12586, 12587)


class CopyDisturbed(Exception):
    """Something changed under the copy. Another try may work."""


def copy(
    home: Home,
    source: NamespaceAddress,
    target: NamespaceAddress,
    say: Say,
    *,
    is_frozen: bool,
    owner: NamespaceAddress | None = None,
    quota_bytes: int | None = None,
    moment: Timestamp | None = None,
    defined: dict[str, Definition] | None = None,
    resume_expiry: bool = True,
) -> str:
    """Replace the target's namespace with a copy of the source's, and return what was checked.

    `is_frozen` promises that nothing writes to the source, not even its TTL monitor. `target.hosts` names
    every member that can become primary. A Refusal is final; after any other error, try again.
    `owner` makes the views, so that a stranger's pipeline can read no more than that login can.
    With `quota_bytes` the target is a sandbox, and no setting of its server is touched.
    `moment` is the time as of which it reads, which the source must keep in reach until the end.
    `defined` has the definitions from just before that moment, if the copy begins later.
    Without `resume_expiry` the target's TTL monitor stays off afterwards.
    """
    if source.namespace == target.namespace and set(source.hosts) & set(target.hosts):
        raise Refusal("copy_onto_itself", "A database cannot be copied onto itself.")
    dumps.install(home, say)
    is_alone = quota_bytes is None
    quiet = _ttl_monitor_off(target, resume_expiry) if is_alone else nullcontext()
    with source.client() as reader, target.client() as writer, quiet:
        origin, destination = reader[source.namespace], writer[target.namespace]
        wanted = definitions.read(origin) if defined is None else defined
        quota = _Quota(destination, quota_bytes, say)
        work = Copy(origin, destination, wanted, Progress(quota.check_and_say), is_frozen, moment)
        try:
            # Users and roles are kept in `admin`, and stay.
            writer.drop_database(destination.name)
            work.create_collections(owner or target, expiring=is_alone)
            sent = work.insert_all("collection") if moment else work.send_documents(home, source, target)
            sent |= work.insert_all("timeseries")
            work.restore_caps()
            if is_alone:
                work.build_indexes()
                require_none(work.definition_faults() + work.document_faults(sent))
            else:
                # The TTL monitor is the neighbours' too, so documents are counted before any can expire.
                require_none(work.document_faults(sent))
                work.build_indexes()
                work.start_expiry()
                require_none(work.definition_faults())
                quota.check()
            written = [] if moment else work.written_since(sent)
            if not (is_frozen or reader.admin.command("hello")["isWritablePrimary"]):
                raise CopyDisturbed("the source's primary stepped down during the copy.")
        except (ToolFailed, OperationFailure, CopyDisturbed):
            # The better explanation, if it is true.
            work.require_same_definitions()
            raise
        work.require_same_definitions()
    return _summary(wanted, sent) + ("" if is_frozen or moment else f" {_verdict(written)}")


def latest_time(primary: Client) -> Timestamp:
    """Return a cluster time past all writes that have been acknowledged."""
    return primary.admin.command("listDatabases")["$clusterTime"]["clusterTime"]


@contextmanager
def _ttl_monitor_off(target: NamespaceAddress, resume: bool) -> Iterator[None]:
    """Turn the TTL monitor off, or it would delete documents before they are counted.

    A restart turns it on.
    """

    def switch(member: Endpoint, is_on: bool) -> None:
        body = {"setParameter": 1, "ttlMonitorEnabled": is_on}
        command(member, body, dumps.CONNECT_SECONDS)

    with ExitStack() as afterwards:
        for member in target.shard_members or [Endpoint(host, target.login) for host in target.hosts]:
            afterwards.callback(switch, member, resume)
            switch(member, False)
        yield


class _Quota:
    """Measures the copy as it grows, since the size that a source reports cannot be trusted."""

    def __init__(self, destination: Database[Document], limit: int | None, say: Say) -> None:
        self.destination, self.limit, self.say = destination, limit, say
        self.due = 0.0

    def check(self) -> None:
        if self.limit is not None and counted_bytes(self.destination.command("dbStats")) > self.limit:
            raise too_large(self.limit)

    def check_and_say(self, doing: str) -> None:
        if time.monotonic() >= self.due:
            self.check()
            self.due = time.monotonic() + SAY_EVERY_SECONDS
        self.say(doing)


class Progress:
    def __init__(self, say: Say) -> None:
        self.say = say
        self.begin("")

    def begin(self, doing: str) -> None:
        self.doing, self.documents, self.due = doing, 0, 0.0

    def count(self, documents: int) -> None:
        self.documents += documents
        if time.monotonic() >= self.due:
            self.due = time.monotonic() + SAY_EVERY_SECONDS
            self.say(f"{self.doing}: {counted(self.documents, 'document')} so far")


@dataclass(frozen=True)
class Copy:
    origin: Database[Document]
    destination: Database[Document]
    # By name in the origin. A definition's own name is the one in the destination.
    wanted: dict[str, Definition]
    progress: Progress
    is_frozen: bool
    moment: Timestamp | None = None
    # For what the destination will never take.
    advice: str = "Choose the source's version, or change that in the source."

    def create_collections(self, owner: NamespaceAddress, expiring: bool) -> None:
        with owner.client() as restricted:
            # Views first: the owner of a sandbox that has reached its limit of collections can make none.
            for name, definition in sorted(self.wanted.items(), key=lambda each: each[1].kind != "view"):
                self.progress.say("creating the collections")
                with self._accepting(name):
                    maker = restricted[owner.namespace] if definition.kind == "view" else self.destination
                    definition.create(maker, expiring)

    def send_documents(
        self, home: Home, source: NamespaceAddress, target: NamespaceAddress
    ) -> dict[str, Tally]:
        sent = self._empty_tallies("collection")
        if not sent:
            return sent
        self.progress.begin("copying")
        others, say = [name for name in self.wanted if name not in sent], self.progress.say
        with (
            dumps.dumped(home, source, say, without=others) as archive,
            dumps.loading(home, target, source.namespace, say) as intake,
        ):
            for name, document in raw_documents.relay(archive, intake):
                if name not in sent:
                    raise CopyDisturbed(f"{name} was created in the source during the copy.")
                sent[name].add(document)
                self.progress.count(1)
        return sent

    def insert_all(self, kind: str) -> dict[str, Tally]:
        """Copy the documents without the dump tools, which cannot read as of one moment."""
        sent, is_series = self._empty_tallies(kind), kind == "timeseries"
        self.progress.begin("copying time series" if is_series else "copying")
        for name, tally in sent.items():
            for batch in self._tallied(self.origin, name, tally):
                with self._accepting(f"the {'measurements' if is_series else 'documents'} of {name}"):
                    collection = self.destination[self.wanted[name].name]
                    if is_series:
                        collection.insert_many(map(RawBSONDocument, batch), ordered=False)
                    else:
                        _insert_unaltered(collection, batch, tally.keeps_order)
        return sent

    def restore_caps(self) -> None:
        for name, definition in self.wanted.items():
            with self._accepting(name):
                definition.restore_cap(self.destination)

    def build_indexes(self) -> None:
        for name, definition in self.wanted.items():
            self.progress.say(f"building the indexes of {name}")
            with self._accepting(f"the indexes of {name}"):
                definition.build_indexes(self.destination)

    def start_expiry(self) -> None:
        for name, definition in self.wanted.items():
            with self._accepting(name):
                definition.start_expiry(self.destination)

    def definition_faults(self) -> list[str]:
        found = definitions.read(self.destination)
        faults = [definition.difference_from(found.get(name)) for name, definition in self.wanted.items()]
        faults += [f"{name} should not be there" for name in found.keys() - self.wanted.keys()]
        return [fault for fault in faults if fault]

    def document_faults(self, sent: dict[str, Tally]) -> list[str]:
        faults = []
        self.progress.begin("checking the copy")
        for name, arrived in self._differing(self.destination, sent).items():
            if arrived.count == sent[name].count:
                faults.append(f"documents of {name} were altered on the way")
            else:
                faults.append(f"{name} has {counted(arrived.count, 'document')}, not {sent[name].count:,}")
        return faults

    def written_since(self, sent: dict[str, Tally]) -> list[str]:
        self.progress.begin("comparing with the source")
        names = list(self._differing(self.origin, sent))
        if names and self.is_frozen:
            raise CopyDisturbed(
                f"the copy is not the same as its source: documents of {_some(names)} differ."
            )
        return names

    def require_same_definitions(self) -> None:
        now = definitions.read(self.origin)
        if names := [name for name in sorted(now | self.wanted) if self.wanted.get(name) != now.get(name)]:
            cause = "created, dropped, renamed, replaced or redefined in the source during the copy"
            raise CopyDisturbed(f"{_some(names)} {'was' if len(names) == 1 else 'were'} {cause}.")

    def _empty_tallies(self, kind: str) -> dict[str, Tally]:
        of_kind = {name: definition for name, definition in self.wanted.items() if definition.kind == kind}
        return {name: Tally(each.is_capped, kind == "timeseries") for name, each in of_kind.items()}

    def _tallied(self, database: Database[Document], name: str, tally: Tally) -> Iterator[list[bytes]]:
        batches = raw_documents.batches_of(
            database[name if database is self.origin else self.wanted[name].name]
        )
        # Before 8.0, MongoDB reads a capped collection only as it is now.
        if self.moment and database is self.origin and not self.wanted[name].is_capped:
            batches = raw_documents.batches_at(database[name], self.moment)
        for batch in filter(None, batches):
            for document in batch:
                tally.add(document)
            self.progress.count(len(batch))
            yield batch

    def _differing(self, database: Database[Document], sent: dict[str, Tally]) -> dict[str, Tally]:
        found = self._empty_tallies("collection") | self._empty_tallies("timeseries")
        for name, tally in found.items():
            for _ in self._tallied(database, name, tally):
                pass
        return {name: tally for name, tally in found.items() if tally != sent[name]}

    @contextmanager
    def _accepting(self, what: str) -> Iterator[None]:
        """Turn errors that the target will always give into refusals, and let temporary ones through."""
        try:
            yield
        except OperationFailure as error:
            code, cause = _code_and_cause(error)
            if code == DUPLICATE_KEY and not self.is_frozen:
                raise CopyDisturbed(f"writes to the source left duplicate keys in {what}.") from None
            if code in PASSING_CODES:
                raise CopyDisturbed(f"the new database was busy or changing its primary: {cause}.") from None
            version = self.destination.client.server_info()["version"]
            raise Refusal(
                "not_copyable", f"MongoDB {version} does not take {what}: {cause}. {self.advice}"
            ) from None


def _insert_unaltered(collection: Collection[Document], batch: list[bytes], ordered: bool) -> None:
    """Insert documents as they are. By default MongoDB puts the time in place of a Timestamp(0, 0)."""
    for is_at_risk, run in groupby(batch, _has_empty_timestamp):
        documents = list(map(RawBSONDocument, run))
        if not is_at_risk:
            collection.insert_many(documents, ordered=ordered, bypass_document_validation=True)
            continue
        # pymongo's own inserts cannot take the option. A command has at most 16 MB.
        size = max(1, raw_documents.BATCH_BYTES // max(len(each.raw) for each in documents) // 4)
        for start in range(0, len(documents), size):
            _insert_with_empty_timestamps(collection, documents[start : start + size])


def _has_empty_timestamp(document: bytes) -> bool:
    if not EMPTY_TIMESTAMP.search(document):
        return False
    fields = RawBSONDocument(document, raw_documents.TOLERANT)
    return any(value == Timestamp(0, 0) for name, value in fields.items() if name != "_id")


def _insert_with_empty_timestamps(collection: Collection[Document], documents: list[RawBSONDocument]) -> None:
    options = {"bypassDocumentValidation": True, "bypassEmptyTsReplacement": True}
    try:
        reply = collection.database.command({"insert": collection.name, "documents": documents} | options)
    except OperationFailure as error:
        if error.code != UNKNOWN_FIELD:
            raise
        cause = "it would put the present time in place of Timestamp(0, 0)"
        raise OperationFailure(cause, error.code, {"code": error.code, "errmsg": cause}) from None
    if reply.get("writeErrors"):
        raise BulkWriteError(reply)


def require_none(faults: list[str]) -> None:
    if faults:
        raise CopyDisturbed(f"the copy is not the same as its source: {_some(faults)}.")


def _code_and_cause(error: OperationFailure) -> tuple[int | None, str]:
    details = error.details or {}
    if isinstance(error, BulkWriteError):
        details = (details["writeErrors"] or details["writeConcernErrors"])[0]
    cause = details.get("errmsg", "").rpartition(":: caused by :: ")[2]
    # What follows quotes a document, and viewers read this.
    return details.get("code"), cause.partition(" dup key: ")[0].partition(": { _id")[0][:300].rstrip(". ")


def _summary(wanted: dict[str, Definition], sent: dict[str, Tally]) -> str:
    parts = [
        counted(len(sent), "collection"),
        *([counted(len(wanted) - len(sent), "view")] if len(wanted) > len(sent) else []),
        counted(sum(len(definition.indexes) for definition in wanted.values()), "index", "indexes"),
        counted(sum(tally.count for tally in sent.values()), "document"),
    ]
    return f"Checked {', '.join(parts)}."


def _verdict(written: list[str]) -> str:
    if not written:
        return "The source still held the same documents afterwards."
    return (
        f"The source was written to meanwhile ({_some(written)}), so the copy lacks some of those writes "
        "and is not of one moment."
    )


def _some(items: list[str]) -> str:
    return some(items, MAX_NAMED)
