"""Reads a member's `system.profile`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from pymongo.database import Database as MongoDatabase
from pymongo.errors import OperationFailure

from insights.advice.rules.shapes import Shape, command_of, shape_of
from insights.own_clients import is_changeovers
from provisioning.drivers.connections import Document

OVERWRITTEN = 136
_UNREAD = ("execStats", "locks", "storage", "flowControl", "queues", "allUsers", "errMsg", "command.u")


class Bookmark(NamedTuple):
    record: int = 0
    at: float = 0

    @classmethod
    def of(cls, entry: Document) -> "Bookmark":
        return cls(entry["$recordId"], entry["ts"].timestamp())

    def covers(self, other: "Bookmark") -> bool:
        """Return whether `other` is at or before this bookmark.

        Times are not quite in order, and record ids begin anew if the collection is dropped.
        """
        return other.record <= self.record and other.at <= self.at


@dataclass(frozen=True)
class News:
    after: Bookmark | None
    # The oldest first.
    entries: list[Document]
    # By record id, of the application's entries: the shape, and what `selectivity.measure` found.
    shapes: dict[int, Shape] = field(default_factory=dict)
    selective: dict[int, bool] = field(default_factory=dict)


def newest_bookmark(db: MongoDatabase[Document]) -> Bookmark:
    """Return the bookmark of the newest entry, without reading what the operation did."""
    entry = db["system.profile"].find_one({}, {"ts": 1}, sort=[("$natural", -1)], show_record_id=True)
    return Bookmark.of(entry) if entry else Bookmark()


def newest_first(db: MongoDatabase[Document], match: Document | None = None) -> Iterator[Document]:
    found = db["system.profile"].find(
        match, dict.fromkeys(_UNREAD, 0), sort=[("$natural", -1)], show_record_id=True
    )
    try:
        with found.batch_size(200):
            yield from found
    except OperationFailure as error:
        if error.code != OVERWRITTEN:
            raise


def news_since(db: MongoDatabase[Document], after: Bookmark | None) -> News:
    unseen = takewhile(lambda entry: not (after and after.covers(Bookmark.of(entry))), newest_first(db))
    entries = list(unseen)[::-1]
    shapes = {entry["$recordId"]: shape_of(entry) for entry in entries if is_the_applications(entry)}
    return News(after, entries, shapes)


def is_the_applications(entry: Document) -> bool:
    """Return whether an entry is the application's work: not ours, replication's or a waiting cursor's."""
    command, collection = command_of(entry), entry.get("ns", "").partition(".")[2]
    stages = command.get("pipeline")
    follows_changes = isinstance(stages, list) and any(
        "$changeStream" in str(stage)[:20] for stage in stages[:1]
    )
    return not (
        is_changeovers(entry.get("user", "").rpartition("@")[0], entry.get("appName"))
        or collection in ("", "system.profile")
        or collection.startswith("$cmd")
        or command.get("tailable")
        or follows_changes
    )
