"""Stores one part's oplog while a cluster is backed up, until it is told where to end.

The parts are copied at different times, and this oplog brings them to one. It is read as it is written,
so a long backup does not outlast it.
"""

import time

from pymongo.errors import PyMongoError

from controlplane.files import write_atomically
from controlplane.refusals import Refusal
from provisioning.backups.jobs import capture
from provisioning.backups.jobs.types import FOLLOW, FollowArgs, FollowResult
from provisioning.drivers import job_context, oplog, store
from provisioning.drivers.job_context import JobContext
from provisioning.drivers.jobs import Job

READ_EVERY_SECONDS = 10
TICK_SECONDS = 0.1
# An idle primary writes an entry every 10 s, so a set that gives none for this long has no majority.
SILENCE_SECONDS = 300


def end_at(job: Job, position: int) -> None:
    write_atomically(job.folder / "end", str(position))


def _end(job: Job) -> int | None:
    return int(path.read_text()) if (path := job.folder / "end").exists() else None


def follow(context: JobContext[FollowArgs]) -> FollowResult:
    args, result = context.args, FollowResult()
    members, position = list(map(args.access.member, args.addresses)), args.position
    due, read_at = time.monotonic() + READ_EVERY_SECONDS, time.monotonic()
    while not (end := _end(context.job)) or position < end:
        if time.monotonic() - read_at > SILENCE_SECONDS:
            raise OSError(f"its oplog could not be read for {SILENCE_SECONDS} s")
        time.sleep(TICK_SECONDS)
        if not end and time.monotonic() < due:
            continue
        try:
            excerpt = oplog.read_after(members, position, store.PART_BYTES)
        except PyMongoError:
            excerpt = None
        due = time.monotonic() + READ_EVERY_SECONDS
        if not excerpt:
            continue
        if excerpt.after != position:
            cause = "The oplog was overwritten faster than the backup could store it."
            raise Refusal("oplog_overrun", f"{cause} Make the oplog larger.")
        name, stored = capture.store_slice(args.folder, excerpt)
        result.slices.append((name, stored.sha256, excerpt.last))
        result.stored_bytes += stored.size
        position, read_at = excerpt.last, time.monotonic()
        if len(excerpt.entries) >= store.PART_BYTES:
            due = 0
    return result


if __name__ == "__main__":
    job_context.main(FOLLOW, follow)
