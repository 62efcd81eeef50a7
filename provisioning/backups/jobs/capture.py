"""Copies the oplog of every replica set on this host into the store, a slice at a time.

Each slice leaves a receipt, which workflows/backups/capture.py enters into SQL. So the capture goes on
while the control plane is stopped.
"""

import json
import logging
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from controlplane.files import write_atomically
from provisioning.drivers import connections, oplog, store
from provisioning.drivers.connections import Access
from provisioning.drivers.jobs import Job

logger = logging.getLogger(__name__)
THREADS = 4
LOOK_SECONDS = 0.5


def receipts_of(job: Job) -> list[Path]:
    """A database's are in order."""
    return sorted(job.folder.glob("receipt-*"))


def hurry_mark(job: Job, database: str) -> Path:
    """Touch it to have a slice taken now."""
    return job.folder / f"hurry-{database}"


@dataclass
class Stream:
    position: int
    due: float = 0
    work: Future[None] | None = None
    trouble: str = ""


class Capturer:
    def __init__(self, job: Job) -> None:
        self.job, self.pool = job, ThreadPoolExecutor(THREADS)
        # Before the orders are read: a receipt is removed only once they include it.
        receipts = [json.loads(path.read_text()) for path in receipts_of(job)]
        self.streams = {receipt["database"]: Stream(receipt["last"]) for receipt in receipts}

    def look(self) -> None:
        orders = self.job.orders
        self.streams = {
            database: stream for database, stream in self.streams.items() if database in orders["sets"]
        }
        for database, given in orders["sets"].items():
            stream = self.streams.setdefault(database, Stream(given["position"]))
            hurry = hurry_mark(self.job, database)
            if (not stream.work or stream.work.done()) and (time.monotonic() >= stream.due or hurry.exists()):
                hurry.unlink(missing_ok=True)
                stream.position = max(stream.position, given["position"])
                stream.due = time.monotonic() + orders["seconds"]
                stream.work = self.pool.submit(self._take_slice, database, given, stream)
        connections.close_idle()

    def _take_slice(self, database: str, given: dict[str, Any], stream: Stream) -> None:
        try:
            members = list(map(Access.in_orders(given).member, given["addresses"]))
            if excerpt := oplog.read_after(members, stream.position, store.PART_BYTES):
                self._keep(database, stream, excerpt)
            stream.trouble = ""
        except Exception as error:
            if stream.trouble != type(error).__name__:
                logger.warning("%s: cannot capture the oplog of %s: %s", time.ctime(), database, error)
            stream.trouble, stream.due = type(error).__name__, min(stream.due, time.monotonic() + 5)

    def _keep(self, database: str, stream: Stream, excerpt: oplog.Excerpt) -> None:
        name = f"{database}/oplog/{excerpt.after}-{excerpt.last}.bson.zst"
        stored = store.put(name, store.compress(excerpt.entries))
        receipt = {
            "database": database,
            "after": excerpt.after,
            "last": excerpt.last,
            "last_at": excerpt.last_at.isoformat(),
            "name": name,
            "stored_bytes": stored.size,
            "sha256": stored.sha256,
        }
        write_atomically(
            self.job.folder / f"receipt-{database}-{excerpt.last}", json.dumps(receipt), durable=True
        )
        stream.position = excerpt.last
        if len(excerpt.entries) >= store.PART_BYTES:
            stream.due = 0


if __name__ == "__main__":
    capturer = Capturer(Job(Path(sys.argv[1])))
    while True:
        capturer.look()
        time.sleep(LOOK_SECONDS)
