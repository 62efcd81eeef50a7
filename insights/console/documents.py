"""One document at a time: read for the editor, inserted, replaced and deleted."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bson import ObjectId, Timestamp
from bson.raw_bson import RawBSONDocument
from pymongo.collection import Collection
from pymongo.database import Database as MongoDatabase

from controlplane.accounts.models import User
from controlplane.refusals import Conflict, NotFound, Refusal
from controlplane.text import one_line
from insights.console import exact, number_types
from insights.console.collections import look_up
from insights.console.execute import MAX_BYTES
from insights.console.grammar import MAX_DEPTH
from insights.console.printer import shell_text
from insights.console.session import console_session, record_use
from insights.console.syntax import MAX_CHARACTERS, parse, parse_document
from provisioning.drivers.connections import Document
from provisioning.models import Database

# $eq follows the collection's collation, under which "a" may equal "A". The hash does not, but
# it cuts off fractions. The size tells an int from a long.
_UNCHANGED = {
    "$and": [
        {"$eq": ["$$ROOT", "$$seen"]},
        *({"$eq": [{of: "$$ROOT"}, {of: "$$seen"}]} for of in ("$toHashedIndexKey", "$bsonSize")),
    ]
}


@dataclass(frozen=True)
class Stored:
    collection: str
    raw: bytes

    @cached_property
    def value(self) -> Document:
        return exact.decode(self.raw)

    @property
    def id(self) -> str | None:
        return shell_text(self.value["_id"]) if "_id" in self.value else None

    @property
    def version(self) -> str:
        return hashlib.blake2b(self.raw, digest_size=16).hexdigest()

    @cached_property
    def text(self) -> str:
        return shell_text(self.value, pretty=True)

    @cached_property
    def why_not_editable(self) -> str | None:
        """Return why the document cannot be edited, or None if its text reads back as the same bytes."""
        if len(self.text) > MAX_CHARACTERS:
            return f"As text, this document is longer than the editor's {MAX_CHARACTERS:,} characters."
        with suppress(Refusal):
            if exact.encode(parse_document(self.text)) == self.raw:
                return None
        return (
            "The editor would not keep this document as it is: a field's name occurs twice or is not "
            f"UTF-8, or it is nested more than {MAX_DEPTH} levels deep."
        )


def fetch(database: Database, collection: str, id_text: str) -> Stored:
    with console_session(database) as db:
        stored = _current(_collection(db, collection), parse(id_text, "id"))
    if len(stored.raw) > MAX_BYTES:
        message = f"This document has {len(stored.raw):,} bytes, and the console shows {MAX_BYTES:,}."
        raise Refusal("result_too_large", message)
    return stored


def insert(actor: User, database: Database, collection: str, text: str) -> Stored:
    """Insert a document. As in the shell, a collection that does not exist is created."""
    document = _typed(text)
    document = {"_id": document.get("_id", ObjectId())} | document
    with console_session(database, writes=True) as db:
        name = look_up(db, collection)[0]
        db[name].insert_one(exact.sendable(document))
    _record(actor, database, "inserted", "Inserted a document into", name)
    return Stored(name, exact.encode(document))


def type_changes(database: Database, collection: str, id_text: str, text: str, version: str) -> str | None:
    """Describe how saving the text would change numbers' types.

    An outdated `version` is left to `replace`.
    """
    edited, stored = _typed(text), fetch(database, collection, id_text)
    return number_types.type_changes(stored.value, edited) if stored.version == version else None


def replace(
    actor: User, database: Database, collection: str, id_text: str, text: str, version: str
) -> Stored:
    """Replace a document, provided that it is still the `version` that its editor saw."""
    document, wanted = _typed(text), parse(id_text, "id")
    with console_session(database, writes=True) as db:
        target = _collection(db, collection)
        seen = _current(target, wanted)
        key = {"_id": seen.value["_id"]}
        if exact.encode({"_id": document.get("_id", key["_id"])}) != exact.encode(key):
            message = "A document's _id cannot change. Insert a new document, and delete this one."
            raise Refusal("id_changed", message, field="document")
        edited = Stored(target.name, exact.encode(key | document))
        if edited.raw == seen.raw:
            return seen
        if seen.version != version:
            raise _changed()
        if seen.why_not_editable:
            raise Refusal("not_editable", seen.why_not_editable)
        # A plain replacement refuses fields whose names begin with $.
        change = [{"$replaceWith": {"$literal": exact.sendable(edited.value)}}]
        if not target.update_one(update=change, **_only_if_still(seen)).matched_count:
            raise _changed()
    _record(actor, database, "edited", "Edited a document in", target.name)
    return edited


def delete(actor: User, database: Database, collection: str, id_text: str, version: str = "") -> str:
    """Delete a document and return its collection's name. With a `version`, it must still be that version."""
    with console_session(database, writes=True) as db:
        target = _collection(db, collection)
        seen = _current(target, parse(id_text, "id"))
        if version not in ("", seen.version) or not target.delete_one(**_only_if_still(seen)).deleted_count:
            raise _changed()
    _record(actor, database, "deleted", "Deleted a document from", target.name)
    return target.name


def _typed(text: str) -> Document:
    if not text.strip():
        raise Refusal("not_a_document", "Write a document in braces, such as {a: 1}.", field="document")
    document = parse_document(text, "document")
    for name, value in document.items():
        if name != "_id" and isinstance(value, Timestamp) and value == Timestamp(0, 0):
            message = f"MongoDB would put the present time in place of the Timestamp(0, 0) in {name[:40]}."
            raise Refusal("empty_timestamp", message, field="document")
    return document


def _collection(db: MongoDatabase[Document], typed: str) -> Collection[Any]:
    name, kind = look_up(db, typed)
    if not kind:
        raise NotFound("no_such_collection", f"There is no collection named {name}.", field="collection")
    if not kind.has_own_documents:
        message = f"{name} is a {kind.label.lower()}, whose documents cannot be opened one by one."
        raise Refusal("not_editable", message, field="collection")
    return db.get_collection(name, exact.RAW)


def _current(collection: Collection[Any], id_value: Any) -> Stored:
    # Without $eq, an id such as {$ne: null} would be a condition.
    found = list(collection.find({"_id": exact.sendable({"$eq": id_value})}, limit=2))
    if not found:
        raise NotFound("no_such_document", "There is no document with this _id. Someone may have deleted it.")
    if len(found) > 1:
        message = "Several shards hold a document with this _id. Use your own login, and name the shard key."
        raise Conflict("id_not_unique", message)
    return Stored(collection.name, bytes(found[0].raw))


def _only_if_still(seen: Stored) -> dict[str, Any]:
    """Build write arguments that match only the unchanged document.

    The server compares and writes atomically.
    """
    return {
        "filter": {"_id": exact.sendable({"$eq": seen.value["_id"]}), "$expr": _UNCHANGED},
        "let": {"seen": {"$literal": RawBSONDocument(seen.raw)}},
    }


def _changed() -> Conflict:
    return Conflict("document_changed", "This document has changed since you read it, so it was not changed.")


def _record(actor: User, database: Database, what: str, deed: str, collection: str) -> None:
    record_use(database, actor, what, f"{deed} {one_line(collection)} of {database}.", collection)
