"""Restores a backup to a running scratch server at the wanted time, with MongoDB's own crash recovery.

That is exact, unlike the dump tools' replay, but depends on the server's internals: tests try every series.

- mongorestore --oplogReplay is not used, because it can lose indexes without an error.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, groupby
from secrets import token_hex
from typing import Any

import zstandard
from bson import Timestamp
from bson.raw_bson import RawBSONDocument
from msgspec import structs

from controlplane.refusals import Refusal
from provisioning.backups.jobs.types import Cut, RecoveryArgs, Replay, Slice, StoredBackup
from provisioning.backups.rules.cut import Edge, cut_between
from provisioning.backups.rules.replay import Replayer, takes_large_entries
from provisioning.domain import cluster
from provisioning.domain.spec import Spec
from provisioning.domain.versions import Series
from provisioning.drivers import (
    collations,
    contents,
    data_files,
    expiry,
    local_database,
    oplog,
    scratch,
    server_log,
    store,
)
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.job_context import JobContext
from provisioning.drivers.mongod import Launch
from provisioning.drivers.repository import Repository

# startupRecoveryForRestore keeps no history, so a long replay fits in the cache and another can follow it.
REPLAY = dict.fromkeys(
    ("recoverFromOplogAsStandalone", "takeUnstableCheckpointOnShutdown", "startupRecoveryForRestore"), True
)
LARGE_ENTRIES = {"allowDocumentsGreaterThanMaxUserSize": True}
REPLAYED = 21536
# An estimate: an entry is on disk in the oplog and in its collection, and less compressed than in the store.
REPLAY_GROWTH = 4
TIMESTAMP = re.compile(r'"ts":\{"\$timestamp":\{"t":(\d+),"i":(\d+)')


class Unreplayable(OSError):
    """The captured oplog is at fault from `position` on, and not the backup."""

    def __init__(self, cause: str, position: int) -> None:
        super().__init__(f"the oplog could not be replayed: {cause}")
        self.position = position


class Recovery:
    def __init__(self, context: JobContext[RecoveryArgs], replays: bool = True, part: str = "") -> None:
        """Without `replays` it ends at the backup's own time. `part` picks one of a whole cluster's."""
        self.context, self.key, self.part = context, token_hex(48), part
        self.server = context.server(f"{context.scratch.name}-{part}") if part else context.scratch
        self.backup, self.replay = context.args.parts.get(part, (context.args.backup, context.args.replay))
        if self.replay and not replays:
            self.replay = _to_own_time(self.replay, self.backup) if self.replay.cut else None
        self.namespace, self.version = self.backup.namespace, self.backup.version
        self.notes: list[str] = []
        self.has_replayed = False

    @property
    def options(self) -> dict[str, Any]:
        """The server options for the current version. An upgrade to another series may have dropped some."""
        is_other = Series.of(self.version) != Series.of(self.backup.version)
        return (self.replay if self.replay and is_other else self.backup).options

    @contextmanager
    def running(self, copies: int = 1) -> Iterator[Endpoint]:
        """Runs a scratch server on the recovered data. The disk needs room for `copies` of the files."""
        size = self.backup.file_bytes
        growth = REPLAY_GROWTH * self.replay.stored_bytes if self.replay else 0
        data_files.require_room(self.context.home.members, copies * size + growth, self.context.args.spare_mb)
        self._begin("fetch", "Fetch the backup and verify its checksums")
        icus = self._icus(self.replay.programs) if self.replay else {}
        data_files.unpack(self._stored_files(), self.server, self.context.counter("fetched", size))
        self._begin("recover", "Start MongoDB on the backup's files")
        if self.backup.is_replicated:
            self._recover()
        if self.replay:
            self._begin("replay", "Replay the oplog")
            self._replay(self.replay, icus)
        with self._start() as endpoint:
            # Other shards may have finished such an index, so a cluster's part goes on to build it.
            unfinished = (
                [] if self.backup.part else contents.drop_unfinished_indexes(endpoint, self.namespace)
            )
            for index in unfinished:
                self.notes.append(f"The index {index} was still being built, and is left out.")
            expiry.reinstate(endpoint, self.namespace, self.backup.suspended_ttls)
            yield endpoint

    def _begin(self, name: str, title: str) -> None:
        self.context.begin(name, cluster.titled(title, self.part))

    def _stored_files(self) -> Iterator[bytes]:
        if folder := self.backup.repository:
            return Repository(self.context.home, folder, self.context.report).load(self.backup.sha256)
        return store.get_parts(self.backup.folder, self.backup.sha256)

    def databases(self, endpoint: Endpoint) -> list[str]:
        return contents.databases(endpoint, self.namespace)

    def has_ttls(self, endpoint: Endpoint) -> bool:
        return any(expiry.exists(endpoint, name) for name in self.databases(endpoint))

    def check(self, endpoint: Endpoint) -> str:
        self.context.begin("check", "Check every document and index")
        if not self.replay:
            contents.require(endpoint, self.namespace, self.backup.collections)
        return " ".join([contents.validate(endpoint), *self.notes])

    @contextmanager
    def _start(self, **parameters: bool) -> Iterator[Endpoint]:
        launch = Launch(Spec(self.version, self.options), "", "", self.context.args.memory_mb, self.key)
        with scratch.running(self.server, launch, **parameters) as endpoint:
            yield endpoint

    def _icus(self, versions: list[str]) -> dict[str, str]:
        """Returns each version's ICU version, if there is a choice.

        It asks on an empty folder, since the wrong binary aborts on the data.
        """
        found = {}
        for version in versions if len(versions) > 1 else ():
            data_files.make_empty(self.server)
            try:
                with scratch.running(self.server, Launch(Spec(version), "", "", 0, self.key)) as endpoint:
                    found[version] = collations.version_of(endpoint)
            except scratch.FilesRefused:
                raise OSError(f"MongoDB {version} does not start: {self.server.last_error()}") from None
        return found

    def _recover(self, through: RawBSONDocument | None = None) -> None:
        with self._start(**REPLAY):
            logged = server_log.entries(self.server.log_since_start())
            ends = [entry["attr"]["applyThroughOpTime"]["ts"] for entry in logged if entry["id"] == REPLAYED]
        if through and ends != [{"$timestamp": {"t": through["ts"].time, "i": through["ts"].inc}}]:
            raise Refusal("check_failed", "MongoDB did not replay the oplog to its end.")

    def _replay(self, replay: Replay, icus: dict[str, str]) -> None:
        """Replays the oplog in stages, one for each binary that wrote a stretch of it."""
        replayer = Replayer(self.version, Series.of(self.backup.fcv), replay.changes, icus)

        def replayer_of(entry: RawBSONDocument) -> str:
            fcv, icu = oplog.fcv_set_by(entry), oplog.icu_named_by(entry)
            return replayer.advance(entry["wall"], fcv, icu, len(entry.raw))

        with self._start() as endpoint:
            contents.require(endpoint, self.namespace, self.backup.collections)
        for version, entries in groupby(self._captured(replay), replayer_of):
            self.version, self.has_replayed = version, True
            self._apply(entries)
        replayer.advance(replay.until)
        self.version = replayer.prefer(replay.version)

    def _apply(self, entries: Iterator[RawBSONDocument]) -> None:
        with self._start(**LARGE_ENTRIES if takes_large_entries(self.version) else {}) as endpoint:
            first = local_database.end_of_oplog(endpoint) + 1
            try:
                last = local_database.append_to_oplog(endpoint, entries)
            except local_database.EntryRefused as error:
                raise Unreplayable(str(error), error.position) from None
        try:
            if last:
                self._recover(through=last)
        except (scratch.FilesRefused, Refusal) as error:
            position = self._fatal_position() or self._first_captured(last)
            raise Unreplayable(str(error), max(first, position)) from None

    def _first_captured(self, last: RawBSONDocument | None) -> int:
        """Returns the position after a part's own oplog, if the replay went beyond the backup's time."""
        if not (self.replay and (cut := self.replay.cut) and cut.own_slices and last):
            return 0
        return (
            self.replay.slices[cut.own_slices - 1][2] + 1
            if oplog.position_of(last["ts"]) > cut.earliest
            else 0
        )

    def _fatal_position(self) -> int:
        """Returns the position of the entry on which the server aborted, or 0 if its log names none."""
        fatal = (line for line in self.server.log_since_start().splitlines() if '"s":"F"' in line[:80])
        found = next(filter(None, map(TIMESTAMP.search, fatal)), None)
        return oplog.position_of(Timestamp(*map(int, found.groups()))) if found else 0

    def _captured(self, replay: Replay) -> Iterator[RawBSONDocument]:
        reached, end = None, oplog.timestamp_of(_end_of(replay.cut, replay.until)) if replay.cut else None
        for number, piece in enumerate(replay.slices, 1):
            self.context.report(f"reading part {number:,} of {len(replay.slices):,} of the oplog")
            own_end = replay.cut.earliest if replay.cut and number <= replay.cut.own_slices else None
            for entry in _entries_in(piece):
                if own_end and oplog.position_of(entry["ts"]) > own_end:
                    break
                if entry["ts"] > end if end else entry["wall"] > replay.until:
                    return
                # Slices overlap where one host took the capture over from another.
                if reached is None or entry["ts"] > reached:
                    reached = entry["ts"]
                    yield entry
        if not replay.is_to_end:
            raise Refusal("check_failed", "The captured oplog ends before the time that was asked for.")


def _to_own_time(replay: Replay, part: StoredBackup) -> Replay:
    assert replay.cut
    return structs.replace(replay, cut=Cut(replay.cut.earliest), changes=[], version=part.version)


def _entries_in(piece: Slice) -> Iterator[RawBSONDocument]:
    name, sha256, last = piece
    try:
        return oplog.entries_in(zstandard.decompress(store.get(name, sha256)))
    except Refusal as refusal:
        if refusal.code not in (store.DAMAGED, store.MISSING):
            raise
        raise Unreplayable(str(refusal), last) from None


def _end_of(cut: Cut, until: datetime) -> int:
    """Returns the last position to replay. Every part's job finds the same one."""
    edges = []
    for last_before, slices in cut.edges:
        first_write_after = None
        for entry in chain.from_iterable(map(_entries_in, slices)):
            if entry["wall"] <= until:
                last_before = oplog.position_of(entry["ts"])
            elif oplog.is_customers_write(entry):
                first_write_after = oplog.position_of(entry["ts"])
                break
        edges.append(Edge(last_before, first_write_after, slices[-1][2]))
    return cut_between(edges, cut.earliest)
