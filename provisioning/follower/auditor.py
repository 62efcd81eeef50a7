"""Compares each collection with the source's while the follower runs, a slice at a time."""

import time
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field
from functools import partial

from pymongo.errors import ExecutionTimeout, OperationFailure

from provisioning.follower import comparison, errors
from provisioning.follower.comparison import Slice
from provisioning.follower.documents import Documents, Reading
from provisioning.follower.mirror import MOST_TRIES, Mirror
from provisioning.follower.state import Copied, Name
from provisioning.follower.writes import ALTERED

AGAIN_AFTER_SECONDS = 24 * 3600
COUNT_SECONDS = 0.5


@dataclass
class _Pass:
    """One collection's comparison."""

    copied: Copied
    # None once all is read.
    slices: Generator[Slice] | None
    read_bytes: int = 0
    # Keys that differed, each with the position by which a change would have explained that.
    doubts: dict[bytes, int] = field(default_factory=dict)
    was_changed: bool = False
    is_in_order: bool = True
    has_faults: bool = False


class Auditor:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._link, self._state = mirror, mirror.link, mirror.state
        self._passes: dict[Name, _Pass] = {}
        self._failures: Counter[Name] = Counter()

    @property
    def compared_bytes(self) -> int:
        done = sum(copied.size for _, copied in self._state.all() if copied.compared_at)
        return done + sum(each.read_bytes for each in self._passes.values() if not each.copied.compared_at)

    def excuse(self, name: Name, key: bytes) -> None:
        """Notes a change to a document, which explains a difference."""
        if each := self._passes.get(name):
            each.doubts.pop(key, None)
            each.was_changed = True

    def read_for(self, seconds: float, position: int, again: bool) -> None:
        """Compares for about so long. With `again`, also what was last compared a day ago."""
        ends_at, before = time.monotonic() + seconds, time.time() - AGAIN_AFTER_SECONDS if again else 1
        due = [(n, c) for n, c in self._state.all() if c.compared_at < before and not c.tally]
        for name, copied in sorted(
            due, key=lambda each: (bool(each[1].compared_at), each[0] not in self._passes)
        ):
            reading = Reading.since(max(position, copied.since))
            if name not in self._passes or self._passes[name].copied is not copied:
                self._passes[name] = _Pass(copied, comparison.compare(*self._link.pair(name), reading))
            while self._passes.get(name) and self._passes[name].slices:
                self._read_slice(name)
                if time.monotonic() > ends_at:
                    return

    def _read_slice(self, name: Name) -> None:
        each = self._passes[name]
        assert each.slices
        try:
            found = next(each.slices, None)
        except OperationFailure as error:
            if error.code not in errors.READ_DISTURBED:
                raise
            del self._passes[name]
            return
        if not found:
            each.slices = None
            return
        each.read_bytes += found.source_bytes
        each.is_in_order &= found.is_in_order
        if keys := set(found.keys).difference(each.copied.held):
            each.doubts |= dict.fromkeys(keys, self._link.now())

    def judge(self, position: int) -> None:
        """Has the documents written again that no change up to this position has explained."""
        for name, each in list(self._passes.items()):
            if self._state.get(name) is not each.copied:
                del self._passes[name]
                continue
            if faults := [key for key, after in each.doubts.items() if after <= position]:
                each.doubts = {key: after for key, after in each.doubts.items() if after > position}
                each.copied.held += faults
                each.has_faults = True
                self._state.repaired += len(faults)
            if not (each.slices or each.doubts):
                del self._passes[name]
                self._conclude(name, each)

    def _conclude(self, name: Name, each: _Pass) -> None:
        is_capped = self._mirror.wanted[name].is_capped
        if not (each.has_faults or (is_capped and not each.is_in_order and not each.was_changed)):
            each.copied.compared_at = time.time()
            del self._failures[name], self._mirror.recopies[name]
            return
        each.copied.compared_at = 0
        self._failures[name] += 1
        if self._failures[name] > MOST_TRIES:
            raise self._link.not_taken(f"the documents of {self._link.label(name)}", ALTERED)
        if is_capped:
            self._mirror.forget(name)

    def miscounted(self) -> list[Name]:
        """Names the collections whose copy has another number of documents. The source has to be still."""
        ends_at = time.monotonic() + COUNT_SECONDS

        def differs(name: Name) -> bool:
            source, copy = self._link.pair(name)
            if source.estimated_document_count() == copy.estimated_document_count():
                return False
            # A crash, or a move between shards, leaves the stored number wrong.
            try:
                return _count(source, ends_at) != _count(copy, ends_at)
            except ExecutionTimeout:
                return False

        names = [n for n, c in self._state.all() if not c.tally and not self._mirror.wanted[n].has_ttl]
        found = self._link.side_by_side([partial(differs, name) for name in names], self._mirror.meter.repeat)
        return [name for name, is_off in zip(names, found, strict=True) if is_off]


def _count(collection: Documents, ends_at: float) -> int:
    return collection.count_documents({}, maxTimeMS=max(20, round((ends_at - time.monotonic()) * 1000)))
