"""Compares a collection with its copy, byte for byte, while both are written to."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field

from provisioning.follower import documents
from provisioning.follower.documents import Documents, Reading

# How much of each side waits for its match before it is looked up by key.
WINDOW_BYTES, WINDOW_DOCUMENTS = 24 * 2**20, 60_000


@dataclass
class Slice:
    """What one step of a comparison has found."""

    source_bytes: int = 0
    # Of documents that differ or that one side lacks. A change on its way looks the same.
    keys: list[bytes] = field(default_factory=list)
    is_in_order: bool = True


def compare(source: Documents, copy: Documents, reading: Reading) -> Generator[Slice]:
    """Reads both in natural order, which is mostly the same, and pairs off equal documents."""
    with closing(documents.scan(source, reading)) as theirs, closing(documents.scan(copy)) as ours:  # type: ignore[type-var]
        scans = {0: theirs, 1: ours}
        unmatched: tuple[dict[bytes, None], ...] = ({}, {})
        seen = [0, 0]
        while scans:
            side = min(scans, key=seen.__getitem__)
            batch, other = next(scans[side], []), unmatched[1 - side]
            if not batch:
                del scans[side]
            seen[side] += len(batch)
            found = Slice(0 if side else sum(map(len, batch)))
            matched = dict.fromkeys(filter(other.__contains__, batch))
            found.is_in_order = list(matched) == list(filter(matched.__contains__, other))
            unmatched[side].update(dict.fromkeys(each for each in batch if each not in matched))
            for each in matched:
                del other[each]
            for waiting in unmatched:
                if not scans or len(waiting) > WINDOW_DOCUMENTS or sum(map(len, waiting)) > WINDOW_BYTES:
                    found.keys += differing(source, copy, map(documents.key_of, waiting), reading)
                    waiting.clear()
            yield found


def differing(source: Documents, copy: Documents, keys: Iterable[bytes], reading: Reading) -> list[bytes]:
    """Looks up these keys on both sides, and returns those whose documents differ."""
    found: set[bytes] = set()
    for some in documents.in_batches(keys):
        theirs, ours = _hashes(source, some, reading), _hashes(copy, some, documents.NOW)
        found.update(key for key, _ in theirs ^ ours)
    return list(found)


def _hashes(collection: Documents, keys: list[bytes], reading: Reading) -> set[tuple[bytes, int]]:
    batches = documents.fetch(collection, keys, reading)
    return {(documents.key_of(document), hash(document)) for batch in batches for document in batch}
