"""Reads a member's files straight into its repository. A running member is not locked: see checkpoints.py."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from pymongo.errors import OperationFailure

from controlplane.files import free_mb
from controlplane.refusals import Refusal
from provisioning.backups.jobs import checkpoint_guard
from provisioning.backups.jobs.types import BACKUP, REPOSITORY_DAMAGED, BackupArgs, BackupResult
from provisioning.drivers import checkpoints, contents, job_context, open_files, oplog, store
from provisioning.drivers.connections import Endpoint, command, connected
from provisioning.drivers.job_context import Disturbed, JobContext
from provisioning.drivers.mongod import Mongod
from provisioning.drivers.open_files import OpenFiles
from provisioning.drivers.repository import Intake, Repository

CATCH_UP_SECONDS = 60
CHECK_SECONDS = 0.5
PASSES, OPEN_TRIES = 8, 100


class _Checkpointed(Exception):
    """The member took a checkpoint all the same, and may have overwritten blocks that were yet to be read.

    `compact` takes one. So does 8.3 to drop a file with unwritten changes, as at the end of an index build.
    """


def back_up(context: JobContext[BackupArgs]) -> BackupResult:
    member = context.server(context.args.member)
    if not (member.data / "WiredTiger").exists():
        raise Refusal("backup_damaged", "The member's folder holds no database.")
    if context.args.address:
        return _RunningMember(context, member).back_up()
    return store_files(context, member, BackupResult(datetime.now(UTC).isoformat()))


def store_files(context: JobContext[BackupArgs], stopped: Mongod, result: BackupResult) -> BackupResult:
    """Stores the files of a server that does not run."""
    with _saving(context, context.report) as intake, open_files.of(stopped) as files:
        files.add()
        _send(context, files, intake)
        return _commit(intake, files, result)


@contextmanager
def _saving(context: JobContext[BackupArgs], say: Callable[[str], None]) -> Iterator[Intake]:
    place = Repository(context.home, context.args.repository, say)
    try:
        with place.saving(context.args.backup, store.compress(open_files.HEAD)) as intake:
            yield intake
    except Refusal as refusal:
        if refusal.code in (store.DAMAGED, "wrong_backup_key"):
            raise Refusal(REPOSITORY_DAMAGED, str(refusal)) from None
        raise


def _send(
    context: JobContext[BackupArgs],
    files: OpenFiles,
    intake: Intake,
    check: Callable[[], None] = lambda: None,
) -> None:
    context.begin("store", "Encrypt and store what has changed")
    count, done, due = context.counter("read", files.size), 0, 0.0
    # The member's journal grows, and so does a store in the home. A disk that was low before is no obstacle.
    disks = (files.server.data, context.home.private)
    least_mb = {disk: min(context.args.spare_mb, free_mb(disk) / 2) for disk in disks}
    # Each chunk is compressed by itself, so that an unchanged one gives the same bytes as last time.
    for size, frame in store.in_order(
        lambda chunk: (len(chunk), store.compress(chunk)), filter(None, files.as_tar())
    ):
        intake.write(frame)
        done += size
        if time.monotonic() >= due:
            check()
            _require_room(least_mb)
            count(done)
            due = time.monotonic() + CHECK_SECONDS
    check()


def _require_room(least_mb: dict[Path, float]) -> None:
    for disk, least in least_mb.items():
        if (free := free_mb(disk)) < least:
            cause = f"The backup was abandoned, since only {free:,.0f} MB of disk were left."
            raise Refusal("disk_full", f"{cause} Ask an operator to make room.")


def _commit(intake: Intake, files: OpenFiles, result: BackupResult) -> BackupResult:
    snapshot = intake.commit()
    result.file_bytes, result.stored_bytes, result.sha256 = files.size, snapshot.added_bytes, snapshot.id
    return result


class _RunningMember:
    """Backs up what a crash at the start would have left, while the member goes on serving."""

    def __init__(self, context: JobContext[BackupArgs], member: Mongod) -> None:
        self.context, self.args, self.member = context, context.args, member
        access, primary = self.args.access, self.args.primary
        self.source = access.member(self.args.address)
        self.primary = access.member(primary) if primary else None

    def back_up(self) -> BackupResult:
        self.context.begin("flush", f"Backup: flush {self.source.address} to disk")
        usual = self.args.checkpoint_seconds
        with checkpoint_guard.standing_by(self.source, usual, checkpoints.FLUSH_SECONDS) as keepalive:
            for number in range(PASSES):
                with suppress(_Checkpointed):
                    # That checkpoint serves the next pass. One more would have 8.3 drop more files.
                    return self._read(keepalive, flushes=not number)
        raise Disturbed(f"{self.source.address} took a checkpoint each time that its files were read")

    def _read(self, keepalive: Callable[[], None], flushes: bool) -> BackupResult:
        def check() -> None:
            keepalive()
            if files.has_later_checkpoint:
                raise _Checkpointed

        def say(doing: str) -> None:
            keepalive()
            self.context.report(doing)

        with _saving(self.context, say) as intake, open_files.of(self.member) as files:
            before = checkpoints.counters(self.source)
            result = self._open(files, before, flushes)
            _send(self.context, files, intake, check)
            if checkpoints.counters(self.source).rewrites != before.rewrites:
                raise _Checkpointed
            return _commit(intake, files, result)

    def _open(self, files: OpenFiles, before: checkpoints.Counters, flushes: bool) -> BackupResult:
        """Fixes the backup's moment, and describes it."""
        term, position = self._catch_up(self.primary) if self.primary else (0, None)
        listed = self._listing()
        checkpoints.pause(self.source)
        if flushes:
            checkpoints.take(self.source)
        fcv = self._fcv()
        self._add_files(files)
        at = command(self.source, {"hello": 1})["localTime"].replace(tzinfo=UTC)
        if self._fcv() != fcv:
            raise Disturbed("the feature compatibility version changed meanwhile")
        is_same = listed == self._listing() and checkpoints.counters(self.source).removals == before.removals
        if self.primary and position:
            self._confirm(self.primary, term)
            is_same = is_same and not self._was_restructured(self.primary, position)
        return BackupResult(at.isoformat(), fcv=fcv, collections=listed if is_same else {}, position=position)

    def _add_files(self, files: OpenFiles) -> None:
        """A file that is both created and dropped meanwhile can be in the journal, and yet be missed."""
        after = checkpoints.counters(self.source)
        for _ in range(OPEN_TRIES):
            before = after
            files.add_running(lambda: checkpoints.flush_journal(self.source))
            after = checkpoints.counters(self.source)
            if before.files_created == after.files_created or before.files_dropped == after.files_dropped:
                return
        raise Disturbed("collections were being created and dropped the whole time")

    def _catch_up(self, primary: Endpoint) -> tuple[int, int]:
        """Waits until the member has every write acknowledged so far. Returns the term, and that position."""
        term = command(primary, {"replSetGetStatus": 1})["term"]
        position, deadline = oplog.mark(primary, "backup"), time.monotonic() + CATCH_UP_SECONDS
        while self._applied() < position:
            if time.monotonic() > deadline:
                raise Disturbed(f"{self.source.address} did not catch up")
            time.sleep(0.02)
        return term, position

    def _applied(self) -> int:
        status = command(self.source, {"replSetGetStatus": 1})
        return oplog.position_of(status["optimes"]["appliedOpTime"]["ts"])

    def _fcv(self) -> str:
        answer = command(self.source, {"getParameter": 1, "featureCompatibilityVersion": 1})
        fcv = answer["featureCompatibilityVersion"]
        return str(fcv.get("targetVersion", fcv["version"]))

    def _listing(self) -> contents.Listing:
        """Lists the collections and indexes, or none while they are changing."""
        try:
            listed = contents.listing(self.source, self.args.namespace)
        except OperationFailure:
            return {}
        return {} if contents.is_building_an_index(self.source) else listed

    def _confirm(self, primary: Endpoint, term: int) -> None:
        """Waits until a majority has the backup's last writes, and fails if there was an election."""
        oplog.mark(primary, "backup copied")
        if command(primary, {"replSetGetStatus": 1})["term"] != term:
            raise Disturbed("there was an election as the backup began")

    def _was_restructured(self, primary: Endpoint, position: int) -> bool:
        """Returns whether collections changed, in which case the files can differ from their listing."""
        commands = {"op": "c", "o.applyOps": {"$exists": False}}
        views = {"ns": {"$regex": r"^[^.]+\.system\.views$"}}
        changes = {"ts": {"$gt": oplog.timestamp_of(position)}, "$or": [commands, views]}
        with connected(primary, oplog.READ_SECONDS) as client:
            return bool(oplog.of(client).find_one(changes))


if __name__ == "__main__":
    job_context.main(BACKUP, back_up)
