"""Copies a member's files under its write lock, then unlocks it and packs the copy into the store."""

import json
import time
from datetime import UTC, datetime

from msgspec import to_builtins

from controlplane.refusals import Refusal
from provisioning.backups.jobs import lock_guard
from provisioning.backups.jobs.types import BACKUP, BackupArgs, BackupResult
from provisioning.drivers import contents, data_files, job_context, oplog, store, write_lock
from provisioning.drivers.connections import Document, Endpoint, command, connected
from provisioning.drivers.job_context import Disturbed, JobContext
from provisioning.drivers.mongod import Mongod

CATCH_UP_SECONDS = 60
# The job gives its lock up by itself at the limit, with a cause. The guard acts this much later.
GUARD_GRACE_SECONDS = 10
FORMAT = 1


def back_up(context: JobContext[BackupArgs]) -> BackupResult:
    args, member = context.args, context.server(context.args.member)
    if not (member.data / "WiredTiger").exists():
        raise Refusal("backup_damaged", "The member's folder holds no database.")
    data_files.require_room(member.folder, data_files.size_of(member), args.spare_mb)
    if args.address:
        return store_files(context, context.scratch, _Snapshot(context, member).take())
    return store_files(context, member, BackupResult(datetime.now(UTC).isoformat()))


def store_files(context: JobContext[BackupArgs], source: Mongod, result: BackupResult) -> BackupResult:
    args = context.args
    context.begin("store", "Compress the files and store them")
    size = data_files.size_of(source)
    store.remove_folder(args.folder)
    stored = data_files.pack(
        source, args.folder, context.counter("stored", size), consume=source == context.scratch
    )
    result.file_bytes, result.stored_bytes, result.sha256 = size, stored.size, stored.sha256
    # Describes the backup to whoever has the store and has lost the metadata database.
    store.put(
        f"{args.folder}/backup.json",
        json.dumps(args.about | to_builtins(result) | {"format": FORMAT}).encode(),
    )
    return result


class _Snapshot:
    def __init__(self, context: JobContext[BackupArgs], member: Mongod) -> None:
        self.context, self.args, self.member = context, context.args, member
        access, primary = self.args.access, self.args.primary
        self.source = access.member(self.args.address)
        self.primary = access.member(primary) if primary else None

    def take(self) -> BackupResult:
        self.context.begin("flush", f"Have {self.source.address} write everything to its files")
        data_files.make_empty(self.context.scratch)
        position = self._catch_up()
        self.initial_state = self._set_state()
        # Most of the flush, before writes have to wait for it.
        command(self.source, {"fsync": 1}, self.args.lock_seconds)
        with lock_guard.standing_by(self.source, self.args.lock_seconds + GUARD_GRACE_SECONDS):
            result = self._copy_under_lock()
        result.position = position
        if self.primary and position:
            self._confirm(self.primary)
            if self._was_restructured(self.primary, position):
                result.collections = {}
        return result

    def _copy_under_lock(self) -> BackupResult:
        self.context.begin("copy", "Lock it, and copy the files")
        self.locked_at = time.monotonic()
        try:
            write_lock.lock(self.source, self.args.lock_seconds)
            result = self._describe()
            data_files.copy(self.member, self.context.scratch, self._abort_if_needed)
        finally:
            was_locked = write_lock.unlock(self.source)
        if not was_locked:
            raise Disturbed(f"{self.source.address} lost its write lock during the copy")
        result.locked_seconds = time.monotonic() - self.locked_at
        return result

    def _catch_up(self) -> int | None:
        """Waits until the member has every write that was acknowledged so far, and returns that position."""
        if not self.primary:
            return None
        position, deadline = oplog.mark(self.primary, "backup"), time.monotonic() + CATCH_UP_SECONDS
        while oplog.position_of(self._status()["optimes"]["appliedOpTime"]["ts"]) < position:
            if time.monotonic() > deadline:
                raise Disturbed(f"{self.source.address} did not catch up")
            time.sleep(0.02)
        return position

    def _status(self) -> Document:
        return command(self.source, {"replSetGetStatus": 1})

    def _set_state(self) -> tuple[int, set[str]]:
        if not self.primary:
            return 0, set()
        status = self._status()
        return status["term"], {peer["name"] for peer in status["members"] if peer["state"] in (1, 2, 7)}

    def _abort_if_needed(self) -> None:
        """Aborts the copy if it is overdue or the set needs the member, which cannot vote while locked."""
        if time.monotonic() - self.locked_at > self.args.lock_seconds:
            cause = f"The copy took more than the {self.args.lock_seconds:g} s that a lock may last."
            raise Refusal("lock_too_long", f"{cause} An operator can raise that limit.")
        term, serving = self._set_state()
        if term != self.initial_state[0] or not serving >= self.initial_state[1]:
            raise Disturbed("the set lost a member or its primary during the copy")

    def _describe(self) -> BackupResult:
        answer = command(self.source, {"getParameter": 1, "featureCompatibilityVersion": 1})
        fcv = answer["featureCompatibilityVersion"]
        is_settled = not contents.is_building_an_index(self.source)
        return BackupResult(
            consistent_at=command(self.source, {"hello": 1})["localTime"].replace(tzinfo=UTC).isoformat(),
            fcv=fcv.get("targetVersion", fcv["version"]),
            collections=contents.listing(self.source, self.args.namespace) if is_settled else {},
        )

    def _confirm(self, primary: Endpoint) -> None:
        """Waits until a majority has the copy's last writes, and fails if there was an election."""
        oplog.mark(primary, "backup copied")
        if command(primary, {"replSetGetStatus": 1})["term"] != self.initial_state[0]:
            raise Disturbed("there was an election during the copy")

    def _was_restructured(self, primary: Endpoint, position: int) -> bool:
        """Returns whether collections changed, in which case the files can be ahead of their listing."""
        commands = {"op": "c", "o.applyOps": {"$exists": False}}
        views = {"ns": {"$regex": r"^[^.]+\.system\.views$"}}
        changes = {"ts": {"$gt": oplog.timestamp_of(position)}, "$or": [commands, views]}
        with connected(primary, oplog.READ_SECONDS) as client:
            return bool(oplog.of(client).find_one(changes))


if __name__ == "__main__":
    job_context.main(BACKUP, back_up)
