"""The first copy of one collection."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain

from pymongo.errors import OperationFailure

from controlplane.refusals import Refusal
from provisioning.domain.cluster import ShardKey
from provisioning.drivers import sharding
from provisioning.drivers.definitions import Definition
from provisioning.drivers.raw_documents import Tally
from provisioning.drivers.sources import NOT_PERMITTED
from provisioning.follower import documents, errors
from provisioning.follower.documents import Documents, Reading, Rejection
from provisioning.follower.link import Link

# An empty collection gets an index at once. Any other waits for a build, and for every member's vote.
FEW_DOCUMENTS, FEW_BYTES = 2000, 2**20
MOST_REJECTIONS = 100_000


@dataclass
class Filled:
    size: int = 0
    rejections: list[Rejection] = field(default_factory=list)


def tally_for(definition: Definition) -> Tally:
    return Tally(definition.is_capped, definition.kind == "timeseries")


def tally_of(collection: Documents, definition: Definition, reading: Reading = documents.NOW) -> Tally:
    tally = tally_for(definition)
    for batch in documents.scan(collection, reading):
        tally.add(*batch)
    return tally


def fill(
    copy: Documents, batches: Iterable[list[bytes]], is_series: bool, each: Callable[[list[bytes]], None]
) -> Filled:
    """Inserts batches in their order, each while the next is read. It stops after too many rejections."""
    filled = Filled()
    with ThreadPoolExecutor(1) as writer:
        pending = writer.submit(list[Rejection])
        for batch in batches:
            filled.rejections += pending.result()
            if len(filled.rejections) > MOST_REJECTIONS:
                return filled
            pending = writer.submit(documents.insert, copy, batch, is_series)
            filled.size += sum(map(len, batch))
            each(batch)
        filled.rejections += pending.result()
    return filled


def copy(
    link: Link,
    database: str,
    definition: Definition,
    reading: Reading,
    indexes_first: bool,
    each: Callable[[list[bytes]], None],
) -> Filled:
    """Creates a collection and fills it. A small one gets its indexes too."""
    name = (database, definition.name)
    source, target = link.pair(name)
    with errors.refusing(link.writer, link.label(name)):
        definition.create(target.database)
    key = _shard_key(link, source)
    with closing(documents.scan(source, reading)) as batches:  # type: ignore[type-var]
        first = next(batches, [])
        if key or indexes_first or (len(first) < FEW_DOCUMENTS and sum(map(len, first)) < FEW_BYTES):
            with errors.refusing(link.writer, f"the indexes of {link.label(name)}"):
                definition.build_indexes(target.database)
        # After the indexes, or MongoDB would make one of its own for the key.
        if key:
            with suppress(Refusal):  # It then stays on one shard, whole.
                sharding.shard_collection(link.writer, target.database.name, target.name, key)
        return fill(target, chain([first], batches), definition.kind == "timeseries", each)


def _shard_key(link: Link, source: Documents) -> ShardKey | None:
    """Between two clusters, returns the shard key if the login can read it."""
    try:
        if link.writer.is_mongos and link.reader.is_mongos:
            return sharding.keys_in(link.reader, source.database.name).get(source.name)
    except OperationFailure as error:
        if error.code not in NOT_PERMITTED:
            raise
    return None
