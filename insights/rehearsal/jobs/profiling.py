"""Borrows one member's profiler, and returns it with its settings and without what it recorded.

Recording uses level 2. A filter or a lower `slowms` would also write each read to the server's log.
"""

import time
from contextlib import suppress
from datetime import datetime

from bson import json_util
from msgspec import Struct
from pymongo.database import Database as MongoDatabase
from pymongo.errors import PyMongoError

from provisioning.drivers.connections import APP_NAME, Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.listings import list_collections

EVERYTHING = 2
USUAL_BYTES, MAX_BYTES = 2**20, 64 * 2**20
TIMEOUT_SECONDS = 20
_MARK = "changeover-erasing"
_FILLER = "Changeover overwrote the entries that it recorded for a rehearsal."


class Borrowed(Struct):
    """A profiler's settings as they were. Times are the member's own."""

    level: int
    # As Extended JSON.
    filter: str
    had_collection: bool
    since: datetime
    # When its level was restored.
    until: datetime | None = None

    @property
    def is_switched(self) -> bool:
        """False if the customer was recording everything already. Then its entries are only read."""
        return self.level != EVERYTHING


def borrow(member: Endpoint, namespace: str) -> Borrowed | None:
    """Reads the settings, and changes nothing. Returns None if `system.profile` is too large to overwrite."""
    with connected(member) as client:
        db = client[namespace]
        present, size = _settings(db), _size(db)
        borrowed = Borrowed(present["was"], _filter_in(present), size is not None, _now(db))
    return None if borrowed.is_switched and (size or 0) > MAX_BYTES else borrowed


def switch(db: MongoDatabase[Document], borrowed: Borrowed, is_on: bool) -> None:
    """Starts or pauses the recording. Any level that someone else has set is the one to return to."""
    if borrowed.is_switched:
        if (level := _settings(db)["was"]) != EVERYTHING:
            borrowed.level = level
        if level != (wanted := EVERYTHING if is_on else borrowed.level):
            db.command("profile", wanted)


def release(member: Endpoint, namespace: str, borrowed: Borrowed, patience: float = 0) -> bool:
    """Restores the settings and erases the entries. Call it again later unless it returns True.

    An operation that began during the recording writes its entry when it ends, however late that is.
    """
    if not borrowed.is_switched:
        return True
    with connected(member, TIMEOUT_SECONDS) as client:
        db, is_first = client[namespace], not borrowed.until
        if _MARK in _filter_in(_settings(db)):
            _set(db, borrowed.level, borrowed.filter)  # An erasure was interrupted.
        elif is_first:
            switch(db, borrowed, is_on=False)
        borrowed.until = until = borrowed.until or _now(db)
        deadline = time.monotonic() + patience
        while (is_busy := _runs_since(db, until)) and time.monotonic() < deadline:
            time.sleep(0.1)
        return (is_first or not is_busy) and _erase(db, borrowed) and not is_busy


def _settings(db: MongoDatabase[Document]) -> Document:
    return db.command("profile", -1, codec_options=db.codec_options)


def _filter_in(settings: Document) -> str:
    options = json_util.CANONICAL_JSON_OPTIONS
    return json_util.dumps(settings["filter"], json_options=options) if "filter" in settings else ""


def _set(db: MongoDatabase[Document], level: int, condition: str) -> None:
    db.command("profile", level, filter=json_util.loads(condition) if condition else "unset")


def _now(db: MongoDatabase[Document]) -> datetime:
    return db.client.admin.command("hello")["localTime"]


def _size(db: MongoDatabase[Document]) -> int | None:
    found = list_collections(db, {"name": "system.profile"})
    return int(found[0]["options"].get("size", MAX_BYTES + 1)) if found else None


def _runs_since(db: MongoDatabase[Document], moment: datetime) -> bool:
    age = (_now(db) - moment).total_seconds() * 1e6
    operation = {"command.$db": db.name, "microsecs_running": {"$gt": age}}
    # From 7.0, a transaction keeps the profiling level that it began with.
    transaction = {"transaction.timeOpenMicros": {"$gt": age}}
    return bool(current_ops(db.client, {"$or": [operation, transaction]}, ["type"], idleSessions=True))


def _holds_entries(db: MongoDatabase[Document], since: datetime) -> bool:
    # The recorder's own commands carry nothing of the customer's.
    own = [{"ns": f"{db.name}.system.profile"}, {"command.profile": {"$exists": True}}]
    return bool(db["system.profile"].find_one({"ts": {"$gte": since}, "$nor": own}, {"ts": 1}))


def _erase(db: MongoDatabase[Document], borrowed: Borrowed) -> bool:
    present = _settings(db)
    if not (borrowed.had_collection or present["was"]):
        with suppress(PyMongoError):  # Only a primary takes this.
            db.command("drop", "system.profile", writeConcern={"w": 1})
    if not _holds_entries(db, borrowed.since):
        return True
    only_ours = {"ns": f"{db.name}.system.profile", "appName": {"$in": [APP_NAME, _MARK]}}
    try:
        db.command("profile", 1, filter=only_ours)
        return _overwrite(db, borrowed.since)
    finally:
        _set(db, present["was"], _filter_in(present))


def _overwrite(db: MongoDatabase[Document], since: datetime) -> bool:
    """Pushes every entry out of the capped collection, which takes no deletes and on a secondary no drop.

    An entry keeps its command's comment whole, beside at most 50 KB of the command.
    """
    size = _size(db) or USUAL_BYTES
    length = min(max(size - 64 * 2**10, size // 4), 4 * 2**20)
    # The last, short one pushes out a long one, which would only be in a reader's way.
    for padding in (*[length] * (size // length + 1), min(length, 20 * 2**10)):
        db["system.profile"].find_one({}, {"ts": 1}, comment=_FILLER + " " * padding)
    return not _holds_entries(db, since)
