"""Brings changed documents to the copy: it deletes them there, and inserts them as the source has them now.

So a change can be repeated, a document that changes often is written once, and no update is interpreted.
Unique keys can pass between the documents of one batch in any order. Replacing them instead, one statement
each, takes the target's members three times the CPU.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from provisioning.follower import documents
from provisioning.follower.changes import Change
from provisioning.follower.documents import Documents, Reading, Rejection, key_of

THREADS, PART_KEYS = 3, 1000
ALTERED = {"errmsg": "it alters a document as it stores it"}


@dataclass
class Changed:
    """One collection's documents that are to be written again."""

    # By key, in the order of their inserts: the document, or None if it has to be read.
    documents: dict[bytes, bytes | None] = field(default_factory=dict)
    inserted: set[bytes] = field(default_factory=set)
    deleted: set[bytes] = field(default_factory=set)

    def add(self, change: Change) -> None:
        if change.kind == "insert":
            self.documents.pop(change.key, None)
            self.inserted.add(change.key)
        (self.deleted.add if change.kind == "delete" else self.deleted.discard)(change.key)
        self.documents[change.key] = change.document

    @property
    def unknown(self) -> list[bytes]:
        return [key for key, document in self.documents.items() if not document and key not in self.deleted]


def apply(source: Documents, copy: Documents, changed: Changed, reading: Reading) -> list[Rejection]:
    """Writes the changed documents, and returns those that the copy does not hold as they were sent."""
    known = [document for document in changed.documents.values() if document]

    def read_and_insert(keys: list[bytes]) -> list[Rejection]:
        return [each for batch in documents.fetch(source, keys, reading) for each in _insert(copy, batch)]

    # In parts, so that the primary works on one while its secondaries apply another.
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(partial(documents.delete, copy), _parts(list(changed.documents))))
        inserting = pool.submit(_insert, copy, known)
        # A deleted one is read too: a move between shards can show as an insert and then a delete.
        parts = pool.map(read_and_insert, _parts([*changed.unknown, *changed.deleted]))
        return inserting.result() + [rejection for part in parts for rejection in part]


def _parts(keys: list[bytes]) -> list[list[bytes]]:
    return [keys[first : first + PART_KEYS] for first in range(0, len(keys), PART_KEYS)]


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
    stored = {document for found in documents.fetch(copy, map(key_of, batch)) for document in found}
    return rejections + [Rejection(key_of(each), ALTERED) for each in batch if each not in stored]
