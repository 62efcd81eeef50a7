"""A bounded sample of an application's reads, taken from profiler entries."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import zip_longest

import bson

from insights.advice.rules.shapes import WRITING_STAGES, Document, Shape, command_of, shape_of

MAX_SHAPES, EXAMPLES, MAX_BYTES = 500, 10, 16 * 2**20

# What decides a read's result or plan. Sessions, read concerns and time limits belong to the original.
_COMMON = ("collation", "hint", "let", "allowDiskUse")
_FIELDS = {
    "find": ("filter", "sort", "projection", "skip", "limit", "min", "max", "returnKey", *_COMMON),
    "aggregate": ("pipeline", *_COMMON),
    "count": ("query", "skip", "limit", *_COMMON),
    "distinct": ("key", "query", *_COMMON),
}


@dataclass(frozen=True)
class Read:
    shape: Shape
    command: Document = field(repr=False)


def read_of(entry: Document) -> Read | None:
    """Returns the read that a profiler entry records, or None for anything else, or one that failed."""
    given = command_of(entry)
    name = next(iter(given), "")
    if name not in _FIELDS or entry["op"] == "getmore" or "errCode" in entry or given.get("explain"):
        return None
    if not isinstance(given[name], str):
        return None
    if any(writing in stage for stage in given.get("pipeline", ()) for writing in WRITING_STAGES):
        return None
    command = {name: given[name]} | {key: given[key] for key in _FIELDS[name] if key in given}
    if given.get("singleBatch") and not command.get("limit"):
        command["limit"] = given.get("batchSize") or 101
    # The entry of a read through a view or a time series can name the collection beneath.
    return Read(shape_of({"op": entry["op"], "ns": f".{given[name]}", "command": command}), command)


def _is_truncated_read(entry: Document) -> bool:
    """The profiler keeps only the start of a command over 50 KB, as text."""
    text = str(command_of(entry).get("$truncated", ""))
    return entry["op"] != "getmore" and text.lstrip("{ ").partition(":")[0] in _FIELDS


class Sample:
    """A few different examples of each shape, so that a frequent read does not crowd out a rare one."""

    def __init__(self) -> None:
        self.recorded = self.too_large = self.left_out = 0
        self._bytes = 0
        # By hash. Keeping the lowest hashes picks evenly among the distinct commands, however often each ran.
        self._examples: dict[tuple[str, ...], dict[bytes, tuple[Read, int]]] = defaultdict(dict)

    def add(self, entry: Document) -> None:
        read = read_of(entry)
        if _is_truncated_read(entry) or (read and read.shape.is_too_large):
            self.too_large += 1
        elif read:
            self.recorded += 1
            self._keep(read)

    def _keep(self, read: Read) -> None:
        encoded = bson.encode(read.command)
        # A shape leaves these out, since they do not bear on the choice of an index.
        variant = (read.shape.digest, str(read.command.get("key")), *(read.command.get("projection") or ()))
        is_full = self._bytes + len(encoded) > MAX_BYTES
        if variant not in self._examples and (is_full or len(self._examples) >= MAX_SHAPES):
            self.left_out += 1
            return
        examples, digest = self._examples[variant], hashlib.sha256(encoded).digest()
        if not (is_full or digest in examples):
            examples[digest] = read, len(encoded)
            self._bytes += len(encoded)
            if len(examples) > EXAMPLES:
                self._bytes -= examples.pop(max(examples))[1]

    @property
    def reads(self) -> list[Read]:
        """One of each shape, then a second of each, and so on: a replay that runs out of time has met all."""
        rounds = zip_longest(*(examples.values() for examples in self._examples.values()))
        return [example[0] for examples in rounds for example in examples if example]
