"""Keeps a member's log within its share of the disk."""

import heapq
import os
import signal
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from filelock import Timeout
from pymongo.errors import PyMongoError

from controlplane.files import write_atomically
from controlplane.processes import Process
from insights.logs.files import ARCHIVE_SUFFIX, MAX_ARCHIVES, MAX_LINE_BYTES, archives_of
from provisioning.drivers.connections import Endpoint, command
from provisioning.drivers.mongod import LOG_TAIL_BYTES, Mongod
from provisioning.drivers.server_log import open_own

# The log that is being written gets one part in this many, and the archives the rest.
PARTS = 5
ANSWER_SECONDS = 3
# Until mongod has set up its handlers, the signal to rotate would end it.
TAKES_SIGNALS_AFTER_SECONDS = 60


def keep_bounded(mongod: Mongod, endpoint: Endpoint, most_bytes: int, only_reopens: bool = False) -> None:
    """Rotate and prune a log to fit `most_bytes`. `only_reopens` means `systemLog.logRotate: reopen`."""
    part = most_bytes // PARTS
    found = _status(mongod.log)
    if found and found.st_size > part:
        # If the lock is taken, it is being started or stopped. The next pass will do.
        with suppress(Timeout), mongod.lock(timeout=0):
            if process := mongod.process:
                _rotate_running(mongod, process, endpoint, found.st_ino, only_reopens)
            else:
                _rotate_stopped(mongod)
    elif found and _last_run_start(mongod) > found.st_size:
        # A member that hung has rotated since an earlier pass asked it to.
        with suppress(Timeout), mongod.lock(timeout=0):
            if _last_run_start(mongod) > mongod.log_size:
                _run_starts_the_log(mongod)
    _prune(mongod.log, most_bytes - part)


def _rotate_running(
    mongod: Mongod, process: Process, endpoint: Endpoint, inode: int, only_reopens: bool
) -> None:
    """Have a running mongod rotate its log.

    Truncating would not do: once it has rotated, mongod writes on at its old offset.
    """

    def is_rotated() -> bool:
        return (found := _status(mongod.log)) is not None and found.st_ino != inode

    archive = _new_archive(mongod.log)
    if not archive:
        return
    if only_reopens:
        # It would empty a file that is still there.
        mongod.log.rename(archive)
    try:
        command(endpoint, {"logRotate": 1}, ANSWER_SECONDS)
    except PyMongoError:
        # One that is recovering, or has no connection to spare, logs all the more.
        if not is_rotated() and process.age > TAKES_SIGNALS_AFTER_SECONDS:
            process.send(signal.SIGUSR1)
            deadline = time.monotonic() + ANSWER_SECONDS
            while not is_rotated() and time.monotonic() < deadline:
                time.sleep(0.05)
    if is_rotated():
        _run_starts_the_log(mongod)
    elif only_reopens:
        archive.rename(mongod.log)


def _rotate_stopped(mongod: Mongod) -> None:
    """Rotate a stopped mongod's log. The end of its last run moves to the new file, where errors are read."""
    archive = _new_archive(mongod.log)
    if not archive or not (old := open_own(mongod.log, os.O_RDWR)):
        return
    with old:
        size = os.fstat(old.fileno()).st_size
        start = _line_start(old, max(min(_last_run_start(mongod), size), size - LOG_TAIL_BYTES))
        draft = _copy_from(old, start, mongod.log.parent)
        mongod.log.rename(archive)
        draft.replace(mongod.log)
        _run_starts_the_log(mongod)
        os.ftruncate(old.fileno(), start)


def _last_run_start(mongod: Mongod) -> int:
    try:
        return int((mongod.folder / "log.offset").read_text())
    except (FileNotFoundError, ValueError):
        return 0


def _run_starts_the_log(mongod: Mongod) -> None:
    write_atomically(mongod.folder / "log.offset", "0")


def _prune(log: Path, room: int) -> None:
    """Delete the oldest archives that do not fit. If the newest alone is too big, its end is kept."""
    kept: list[Path] = []
    for archive in heapq.nlargest(MAX_ARCHIVES, archives_of(log)):
        size = archive.lstat().st_size
        if size > room and kept:
            break
        kept.append(archive)
        room -= size
    for archive in archives_of(log):
        if archive not in kept:
            archive.unlink(missing_ok=True)
    if room < 0 and (newest := open_own(kept[0])):
        with newest:
            _copy_from(newest, _line_start(newest, -room), log.parent).replace(kept[0])


def _line_start(stream: BinaryIO, offset: int) -> int:
    """Return the start of the first line at or after the offset."""
    return stream.seek(offset - 1) + len(stream.readline(MAX_LINE_BYTES)) if offset > 0 else 0


def _copy_from(stream: BinaryIO, start: int, folder: Path) -> Path:
    """Copy the stream's tail to a new file with the same owner. A full disk leaves no file behind."""
    found = os.fstat(stream.fileno())
    descriptor, name = tempfile.mkstemp(prefix=".draft-", dir=folder)
    try:
        os.fchown(descriptor, found.st_uid, found.st_gid)
        while sent := os.sendfile(descriptor, stream.fileno(), start, max(found.st_size - start, 0)):
            start += sent
    except OSError:
        Path(name).unlink()
        raise
    finally:
        os.close(descriptor)
    return Path(name)


def _new_archive(log: Path) -> Path | None:
    archive = log.with_name(log.name + datetime.now(UTC).strftime(ARCHIVE_SUFFIX))
    return None if _status(archive) else archive


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except FileNotFoundError:
        return None
