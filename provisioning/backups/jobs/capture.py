"""Copies the oplog of every replica set on this host into the store, a slice at a time.

Each slice leaves a receipt, which backups/capture.py turns into a row. So the capture goes on
while the control plane is stopped.
"""

import logging
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from controlplane.files import write_atomically
from provisioning.domain.encoding import to_json
from provisioning.drivers import oplog, store
from provisioning.drivers.access_args import AccessArgs
from provisioning.drivers.jobs import Job

logger = logging.getLogger(__name__)
THREADS = 4
TICK_SECONDS = 0.5


class SetArgs(AccessArgs):
    addresses: list[str]
    position: int


class CaptureArgs(msgspec.Struct):
    # By `stream_name`.
    sets: dict[str, SetArgs]
    seconds: float
    form: int


class Receipt(msgspec.Struct):
    """A slice that is in the store, and may have no row yet."""

    database: str
    after: int
    last: int
    last_at: datetime
    name: str
    stored_bytes: int
    sha256: str
    part: str = ""


def stream_name(database: str, part: str = "") -> str:
    return f"{database}.{part}" if part else database


def store_slice(folder: str, excerpt: oplog.Excerpt) -> tuple[str, store.Stored]:
    name = f"{folder}/{excerpt.after}-{excerpt.last}.bson.zst.age"
    return name, store.put(name, store.compress(excerpt.entries))


def read_receipt(path: Path) -> Receipt:
    return msgspec.json.decode(path.read_bytes(), type=Receipt)


def receipts_of(job: Job) -> list[Path]:
    """Lists the receipt files, each stream's in oplog order."""
    return sorted(job.folder.glob("receipt-*"))


def slice_request(job: Job, name: str) -> Path:
    """Returns the file to touch to have a slice taken now."""
    return job.folder / f"request-{name}"


@dataclass
class Stream:
    position: int
    due: float = 0
    work: Future[None] | None = None
    last_error: str = ""


class Capturer:
    def __init__(self, job: Job) -> None:
        self.job, self.pool = job, ThreadPoolExecutor(THREADS)
        # Before the args are read: a receipt is removed only once they include it.
        receipts = map(read_receipt, receipts_of(job))
        self.streams = {stream_name(each.database, each.part): Stream(each.last) for each in receipts}

    def tick(self) -> None:
        args = self.job.read_args(CaptureArgs)
        self.streams = {name: stream for name, stream in self.streams.items() if name in args.sets}
        for name, given in args.sets.items():
            stream = self.streams.setdefault(name, Stream(given.position))
            request = slice_request(self.job, name)
            if (not stream.work or stream.work.done()) and (
                time.monotonic() >= stream.due or request.exists()
            ):
                request.unlink(missing_ok=True)
                stream.position = max(stream.position, given.position)
                stream.due = time.monotonic() + args.seconds - TICK_SECONDS
                stream.work = self.pool.submit(self._take_slice, name, given, stream)

    def _take_slice(self, name: str, given: SetArgs, stream: Stream) -> None:
        try:
            members = list(map(given.access.member, given.addresses))
            if excerpt := oplog.read_after(members, stream.position, store.PART_BYTES):
                self._store(name, stream, excerpt)
            stream.last_error = ""
        except Exception as error:
            if stream.last_error != type(error).__name__:
                logger.warning("%s: cannot capture the oplog of %s: %s", time.ctime(), name, error)
            stream.last_error, stream.due = type(error).__name__, min(stream.due, time.monotonic() + 5)

    def _store(self, name: str, stream: Stream, excerpt: oplog.Excerpt) -> None:
        database, _, part = name.partition(".")
        path, stored = store_slice(f"{database}/oplog/{part}".rstrip("/"), excerpt)
        receipt = Receipt(
            database, excerpt.after, excerpt.last, excerpt.last_at, path, stored.size, stored.sha256, part
        )
        write_atomically(self.job.folder / f"receipt-{name}-{excerpt.last}", to_json(receipt), durable=True)
        stream.position = excerpt.last
        if len(excerpt.entries) >= store.PART_BYTES:
            stream.due = 0


if __name__ == "__main__":
    capturer = Capturer(Job(Path(sys.argv[1])))
    while True:
        capturer.tick()
        time.sleep(TICK_SECONDS)
