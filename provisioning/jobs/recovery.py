"""From a backup to a running scratch server at the wanted moment, by MongoDB's own crash recovery.

It is exact, unlike the dump tools' replay, but rests on the server's internals: tests try every series.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import groupby
from secrets import token_hex
from typing import Any

import zstandard
from bson.raw_bson import RawBSONDocument

from controlplane.refusals import Refusal
from provisioning.drivers import contents, data_files, local_database, oplog, scratch, server_log, store
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import Launch
from provisioning.jobs.harness import Shift
from provisioning.rules.spec import Spec
from provisioning.rules.versions import Series, sort_key

# The third keeps no history, so a long replay fits in the cache, and lets one replay follow another.
REPLAY = dict.fromkeys(
    ("recoverFromOplogAsStandalone", "takeUnstableCheckpointOnShutdown", "startupRecoveryForRestore"), True
)
REPLAYED = 21536
# An estimate: an entry is on disk in the oplog and in its collection, and less compressed than in the store.
REPLAY_GROWTH = 4
# Known to have the parameter, which came within these series.
FIRST_WITH_LARGE_ENTRIES = ("6.0.16", "7.0.34")


class Recovery:
    def __init__(self, shift: Shift) -> None:
        self.shift, self.server, self.key = shift, shift.scratch, token_hex(48)
        self.backup, self.replay = shift.orders["backup"], shift.orders.get("replay")
        self.namespace, self.version = self.backup["namespace"], self.backup["version"]
        self.notes: list[str] = []

    @property
    def options(self) -> dict[str, Any]:
        """An option may have been dropped in order to get to the later series."""
        is_later = Series.of(self.version) > Series.of(self.backup["version"])
        return (self.replay if self.replay and is_later else self.backup)["options"]

    @contextmanager
    def running(self, copies: int = 1) -> Iterator[Endpoint]:
        """`copies` is how many times the files will be on this disk."""
        size = self.backup["file_bytes"]
        growth = REPLAY_GROWTH * self.replay["stored_bytes"] if self.replay else 0
        data_files.require_room(
            self.shift.home.members, copies * size + growth, self.shift.orders["spare_mb"]
        )
        self.shift.begin("fetch", "Fetch the backup and verify its checksums")
        data_files.unpack(
            self.backup["folder"], self.backup["sha256"], self.server, self.shift.counter("fetched", size)
        )
        self.shift.begin("recover", "Open its files")
        if self.backup["is_replicated"]:
            self._recover()
        if self.replay:
            self.shift.begin("replay", "Replay the oplog")
            self._replay(self.replay)
        with self._start() as endpoint:
            for index in contents.drop_unfinished_indexes(endpoint, self.namespace):
                self.notes.append(f"The index {index} was still being built, and is left out.")
            yield endpoint

    def check(self, endpoint: Endpoint) -> str:
        self.shift.begin("check", "Check every document and index")
        if not self.replay:
            contents.require(endpoint, self.namespace, self.backup["collections"])
        return " ".join([contents.validate(endpoint, self.namespace), *self.notes])

    @contextmanager
    def _start(self, **parameters: bool) -> Iterator[Endpoint]:
        launch = Launch(Spec(self.version, self.options), "", "", self.shift.orders["memory_mb"], self.key)
        with scratch.running(self.server, launch, **parameters) as endpoint:
            yield endpoint

    def _recover(self, through: RawBSONDocument | None = None) -> None:
        with self._start(**REPLAY):
            logged = server_log.entries(self.server.log_since_start())
            ends = [entry["attr"]["applyThroughOpTime"]["ts"] for entry in logged if entry["id"] == REPLAYED]
        if through and ends != [{"$timestamp": {"t": through["ts"].time, "i": through["ts"].inc}}]:
            raise Refusal("check_failed", "MongoDB did not replay the oplog to its end.")

    def _replay(self, orders: dict[str, Any]) -> None:
        """In stages, since a binary cannot replay the raising of the FCV above its own series."""
        fcv, replayer = Series.of(self.backup["fcv"]), self.version

        def replayer_of(entry: RawBSONDocument) -> str:
            nonlocal fcv, replayer
            fcv = oplog.fcv_set_by(entry) or fcv
            replayer = orders["programs"][str(fcv)] if fcv > Series.of(replayer) else replayer
            return replayer

        for version, entries in groupby(self._captured(orders), replayer_of):
            self.version = version
            with self._start(**self._for_large_entries()) as endpoint:
                last = local_database.append_to_oplog(endpoint, entries)
            if last:
                self._recover(through=last)
        if Series.of(orders["version"]).reads(fcv):
            self.version = orders["version"]

    def _for_large_entries(self) -> dict[str, bool]:
        """The entry for a 16 MB document is larger than a document may be. Early builds cannot take one."""
        is_early = any(
            Series.of(first) == Series.of(self.version) and sort_key(self.version) < sort_key(first)
            for first in FIRST_WITH_LARGE_ENTRIES
        )
        return {} if is_early else {"allowDocumentsGreaterThanMaxUserSize": True}

    def _captured(self, orders: dict[str, Any]) -> Iterator[RawBSONDocument]:
        until, reached = datetime.fromisoformat(orders["until"]), None
        for number, (name, sha256) in enumerate(orders["slices"], 1):
            self.shift.say(f"reading part {number:,} of {len(orders['slices']):,} of the oplog")
            for entry in oplog.entries_in(zstandard.decompress(store.get(name, sha256))):
                if entry["wall"] > until:
                    return
                # Slices overlap where one host took the capture over from another.
                if reached is None or entry["ts"] > reached:
                    reached = entry["ts"]
                    yield entry
        raise Refusal("check_failed", "The captured oplog ends before the time that was asked for.")
