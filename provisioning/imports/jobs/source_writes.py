"""Looks for writes to a source since a position, in a subprocess: see imports/questions.py."""

import time
from contextlib import closing

from pymongo.errors import OperationFailure

from controlplane.text import one_line
from provisioning.drivers import listings, sources
from provisioning.drivers.connections import Client
from provisioning.drivers.oplog import timestamp_of
from provisioning.follower import changes
from provisioning.follower.errors import HISTORY_LOST
from provisioning.imports.jobs.answers import answer
from provisioning.imports.jobs.types import SourceWrites, WritesArgs

# An idle shard holds back the others' changes for up to 10 s. The next look then gets them.
READ_SECONDS = 3
MAX_COLLECTIONS = 50


def _look(args: WritesArgs) -> SourceWrites:
    place = args.origin.find()
    with sources.in_our_words(place), place.client() as client:
        return _writes_since(client, args.databases, args.position)


def _writes_since(client: Client, databases: list[str], position: int) -> SourceWrites:
    now, deadline = changes.now(client), time.monotonic() + READ_SECONDS
    # By database, collection and whether it is a delete.
    latest: dict[tuple[str, str, bool], int] = {}
    try:
        with closing(changes.Changes(client, databases, position + 1)) as stream:
            while stream.position < now and time.monotonic() < deadline:
                for change in stream.read(0.2, until=now):
                    if change.kind in changes.WRITES:
                        latest[change.database, change.collection, change.kind == "delete"] = change.position
            position = stream.position
    except OperationFailure as error:
        if error.code not in HISTORY_LOST:
            raise
        position = now
    written: dict[str, int] = {}
    for (database, collection, is_delete), at in latest.items():
        if len(written) < MAX_COLLECTIONS and not (is_delete and _may_expire(client, database, collection)):
            name = one_line(f"{database}.{collection}")[:200]
            written[name] = max(written.get(name, 0), timestamp_of(at).time)
    # A source in full use cannot be read as fast, and the alert is to say whether it still is.
    return SourceWrites(now if written else position, written)


def _may_expire(client: Client, database: str, collection: str) -> bool:
    """Whether the source may have deleted there by itself. A change event does not say who deleted."""
    found = listings.list_collections(client[database], {"name": collection})
    definitions = [*(each["options"] for each in found), *listings.list_indexes(client[database], collection)]
    return not found or any("expireAfterSeconds" in each for each in definitions)


if __name__ == "__main__":
    answer(WritesArgs, _look)
