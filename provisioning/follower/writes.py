"""Brings changed documents to the copy, whole and as the source has them now.

So a change can be repeated, a document that changes often is written once, and no update is interpreted.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from provisioning.follower import documents
from provisioning.follower.changes import Change
from provisioning.follower.documents import Documents, Reading, Rejection, key_of

ALTERED = {"errmsg": "it alters a document as it stores it"}


@dataclass
class Changed:
    """One collection's documents that are to be written again."""

    # By key, in the order of their inserts: the document, or None if it has to be read.
    documents: dict[bytes, bytes | None] = field(default_factory=dict)
    inserted: set[bytes] = field(default_factory=set)
    deleted: set[bytes] = field(default_factory=set)
    updated: set[bytes] = field(default_factory=set)

    def add(self, change: Change) -> None:
        if change.kind == "insert":
            self.documents.pop(change.key, None)
            self.inserted.add(change.key)
        elif change.kind != "delete":
            self.updated.add(change.key)
        (self.deleted.add if change.kind == "delete" else self.deleted.discard)(change.key)
        self.documents[change.key] = change.document

    @property
    def unknown(self) -> list[bytes]:
        return [key for key, document in self.documents.items() if not document and key not in self.deleted]


def apply(source: Documents, copy: Documents, changed: Changed, reading: Reading) -> list[Rejection]:
    """Writes the changed documents, and returns those that the copy does not hold as they were sent."""
    # A replacement is cheaper, and leaves the document in sight. A cluster refuses a new shard key.
    in_place = (
        set() if copy.database.client.is_mongos else changed.updated - changed.inserted - changed.deleted
    )
    rest = {key: document for key, document in changed.documents.items() if key not in in_place}
    for batch in _batches(source, {key: changed.documents[key] for key in in_place}, reading):
        documents.replace(copy, batch)
        rest |= dict.fromkeys(map(key_of, _not_stored(copy, batch)))
    # Deleted and inserted, so that unique keys can pass between them in any order.
    documents.delete(copy, rest)
    return [rejection for batch in _batches(source, rest, reading) for rejection in _insert(copy, batch)]


def _batches(
    source: Documents, changed: dict[bytes, bytes | None], reading: Reading
) -> Iterator[list[bytes]]:
    yield [document for document in changed.values() if document]
    # A deleted one is read too: a move between shards can show as an insert and then a delete.
    yield from documents.fetch(source, [key for key, document in changed.items() if not document], reading)


def apply_in_order(source: Documents, copy: Documents, changed: Changed, reading: Reading) -> list[Rejection]:
    """The same for a capped collection, where only an insert gives a document its place."""
    read = {
        key_of(each): each for batch in documents.fetch(source, changed.unknown, reading) for each in batch
    }
    present = {key: found for key, known in changed.documents.items() if (found := known or read.get(key))}
    documents.delete(
        copy, (key for key in changed.documents if key in changed.inserted or key not in present)
    )
    updated = [document for key, document in present.items() if key not in changed.inserted]
    added = [document for key, document in present.items() if key in changed.inserted]
    return documents.replace(copy, updated) + _insert(copy, added)


def _insert(copy: Documents, batch: list[bytes]) -> list[Rejection]:
    """Inserts documents and reads them back, so that none of them is left for the cutover to compare."""
    if rejections := documents.insert(copy, batch):
        refused = {rejection.key for rejection in rejections}
        batch = [document for document in batch if key_of(document) not in refused]
    return rejections + [Rejection(key_of(each), ALTERED) for each in _not_stored(copy, batch)]


def _not_stored(copy: Documents, batch: list[bytes]) -> list[bytes]:
    stored = {document for found in documents.fetch(copy, map(key_of, batch)) for document in found}
    return [document for document in batch if document not in stored]
