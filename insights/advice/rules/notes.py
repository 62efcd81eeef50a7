"""Warnings about indexes as a whole, and advice where no index helps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from insights.advice.rules.figures import Slow
from insights.advice.rules.indexes import MAX_INDEXES, Collection
from insights.advice.rules.needs import Kind, needs_of, terms_of
from provisioning.domain.text import counted, listed, megabytes

MANY_INDEXES = 15
REPEATS = 4
HEAVY_DOCUMENTS, HEAVY_MILLIS = 1000, 100
BUSY_READS = 50
READS_PER_WRITE = 4
IDLE_SHARE = 0.1


class Topic(StrEnum):
    TOO_MANY_INDEXES = "too_many_indexes"
    INDEXES_OUTGROW_MEMORY = "indexes_outgrow_memory"
    TIME_BUCKETS = "time_buckets"
    UNANCHORED_REGEX = "unanchored_regex"
    REPEATED_AGGREGATION = "repeated_aggregation"
    READ_PREFERENCE = "read_preference"


@dataclass(frozen=True)
class Note:
    topic: Topic
    title: str
    text: str
    collection: str = ""
    slow: Slow | None = None


@dataclass(frozen=True)
class Traffic:
    """A replica set's reads and writes per second."""

    primary_reads: float
    primary_writes: float
    # Of each secondary that clients can read from.
    secondary_reads: Sequence[float]


def warnings(
    collections: Sequence[Collection], cache_bytes: int | None, is_sandbox: bool = False
) -> Iterator[Note]:
    for collection in collections:
        if (count := len(collection.indexes)) > MANY_INDEXES:
            text = (
                f"Every insert and delete updates every index, hidden ones too. Few workloads need more "
                f"than {MANY_INDEXES}, and MongoDB allows {MAX_INDEXES}."
            )
            yield Note(
                Topic.TOO_MANY_INDEXES, f"{collection.name} has {count} indexes", text, collection.name
            )
    size = sum(index.size for collection in collections for index in collection.indexes)
    if cache_bytes and size > cache_bytes:
        way_out = "clone the sandbox to a dedicated plan" if is_sandbox else "move to a plan with more memory"
        text = (
            f"They take {megabytes(size)}, and the cache, which also has to hold documents, is "
            f"{megabytes(cache_bytes)}. What does not fit is read from disk. Drop indexes, make them "
            f"partial, or {way_out}."
        )
        yield Note(Topic.INDEXES_OUTGROW_MEMORY, "The indexes do not fit in memory", text)


def beyond_indexes(
    collections: Mapping[str, Collection], shapes: Sequence[Slow], traffic: Traffic | None
) -> Iterator[Note]:
    for slow in shapes:
        if slow.figures.wasteful:
            yield from _range_with_sort(slow, collections)
            yield from _unanchored(slow)
        yield from _repeated(slow)
    if traffic:
        yield from _lopsided(traffic)


def _range_with_sort(slow: Slow, collections: Mapping[str, Collection]) -> Iterator[Note]:
    bounded = {term.path for term in terms_of(slow.shape.filter, branches=True) if term.kind == Kind.RANGE}
    for need in needs_of(slow, collections):
        if need.sort and (ranges := sorted(need.ranges & bounded)):
            ranged, sort = ranges[0], listed([name for name, _ in need.sort])
            text = (
                f"An index can narrow the range on {ranged} or give the order of {sort}, but not both. "
                f"Store a bucket of {ranged} beside it (for a time, its day or hour), ask for the buckets "
                f"with $in as well as for the range, and index the bucket before {sort}."
            )
            title = "A range on one field with a sort on another: use time buckets"
            yield Note(Topic.TIME_BUCKETS, title, text, slow.shape.collection, slow)
            return


def _unanchored(slow: Slow) -> Iterator[Note]:
    terms = terms_of(slow.shape.filter, branches=True)
    if paths := sorted({term.path for term in terms if term.kind == Kind.UNANCHORED}):
        text = (
            f"A pattern that does not begin with ^ and plain text, or that ignores case, is tested on every "
            f"value of {listed(paths)}. Anchor it, match a lower-case copy of the field, or search for "
            "words with a text index."
        )
        yield Note(Topic.UNANCHORED_REGEX, "An unanchored regex", text, slow.shape.collection, slow)


def _repeated(slow: Slow) -> Iterator[Note]:
    figures = slow.figures
    is_heavy = figures.mean_examined >= HEAVY_DOCUMENTS or figures.mean_millis >= HEAVY_MILLIS
    if figures.repeats >= REPEATS and is_heavy:
        text = (
            f"It ran {counted(figures.count, 'time')}, {figures.repeats:,} of them with the values of an "
            f"earlier run (dates aside), and examines {figures.mean_examined:,.0f} documents each time. "
            "Cache its result in the application, or keep it in a collection with $merge."
        )
        title = "The same heavy aggregation, again and again: cache it"
        yield Note(Topic.REPEATED_AGGREGATION, title, text, slow.shape.collection, slow)


def _lopsided(traffic: Traffic) -> Iterator[Note]:
    reads, others = traffic.primary_reads, traffic.secondary_reads
    is_read_heavy = reads >= max(BUSY_READS, READS_PER_WRITE * traffic.primary_writes)
    if is_read_heavy and others and sum(others) <= IDLE_SHARE * reads:
        text = (
            f"The primary answers {reads:,.0f} queries a second, and the secondaries {sum(others):,.0f}. "
            "Use readPreference=secondaryPreferred for reads that can accept slightly stale data."
        )
        yield Note(Topic.READ_PREFERENCE, "A busy primary, and idle secondaries: set a read preference", text)
