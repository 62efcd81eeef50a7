"""Writes with w:majority throughout a roll, as an application would, and records gaps and errors."""

import copy
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import pymongo
from pymongo.errors import PyMongoError

from provisioning.domain.discovery import HEARTBEAT_SECONDS
from provisioning.drivers import canary_data
from provisioning.drivers.connections import APP_NAME, Client
from provisioning.drivers.jobs import Job
from provisioning.rolling.jobs.types import CanaryArgs
from provisioning.rolling.rules.impact import Watch
from provisioning.rolling.rules.latency import WorstLatencies

WRITE_EVERY_SECONDS = 0.02
REPORT_EVERY_SECONDS = 0.25
LAST_WRITE_SECONDS = 3
MAX_ERROR_SAMPLES = 5


class Canary:
    def __init__(self, client: Client, shards: Sequence[str] = ()) -> None:
        # In a cluster it writes to each shard in turn, so that a pause of any one is a gap.
        self.collections = [canary_data.beats(client, shard) for shard in shards or [""]]
        self.stopping = threading.Event()
        self.watching = threading.Event()
        self.began_at = self.acknowledged_at = self.longest_gap = 0.0
        self.writes = self.errors = 0
        self.error_samples: list[str] = []
        self.latencies, self.lock = WorstLatencies(), threading.Lock()
        # On the monotonic clock: the series' start, and the first try of the write that is under way.
        self.origin = 0.0
        self.sent_at: float | None = None

    def keep_writing(self) -> None:
        """Writes until stopped. The last write is one that succeeds, since only that closes a gap."""
        while True:
            time.sleep(WRITE_EVERY_SECONDS)
            self.sent_at = self.sent_at or time.monotonic()
            try:
                self.collections[self.writes % len(self.collections)].update_one(
                    {"_id": 1}, {"$inc": {"n": 1}}, upsert=True
                )
            except PyMongoError as error:
                self._record_error(error)
            else:
                self._acknowledge()
                if self.stopping.is_set():
                    return

    def _acknowledge(self) -> None:
        now = time.monotonic()
        with self.lock:
            if self.watching.is_set() and self.sent_at:
                self.longest_gap = max(self.longest_gap, now - self.acknowledged_at)
                self.latencies.add(self.sent_at - self.origin, now - self.origin)
            else:
                # The first write includes the login, so its time is not a gap.
                self.began_at, self.origin = time.time(), now
            self.sent_at = None
        self.acknowledged_at = now
        self.writes += 1
        self.watching.set()

    def _record_error(self, error: PyMongoError) -> None:
        if self.watching.is_set():
            self.errors += 1
            if len(self.error_samples) < MAX_ERROR_SAMPLES:
                self.error_samples.append(f"{type(error).__name__}: {str(error).partition(' (')[0][:160]}")

    def watch(self) -> Watch:
        # A gap that is still open counts as far as it has got.
        with self.lock:
            now, sent_at, latencies = time.monotonic(), self.sent_at, copy.deepcopy(self.latencies)
        gap = max(self.longest_gap, now - self.acknowledged_at)
        if sent_at:
            latencies.add(sent_at - self.origin, max(now, sent_at) - self.origin)
        counts = (self.writes, gap, self.errors, self.error_samples)
        return Watch(self.began_at, time.time(), *counts, latencies.bucket_seconds, latencies.worst_ms)


def main(job: Job) -> None:
    args = job.read_args(CanaryArgs)
    shards, access = args.shards, args.access
    endpoint = access.router if shards else access.member
    # The settings of our connection strings, so that the canary sees what an application sees.
    client: Client = pymongo.MongoClient(
        args.addresses,
        replicaSet=args.replica_set or None,
        w="majority",
        appname=APP_NAME,
        heartbeatFrequencyMS=1000 * HEARTBEAT_SECONDS,
        socketTimeoutMS=30_000,
        **dict(endpoint("").login),
    )
    canary = Canary(client, shards)
    signal.signal(signal.SIGTERM, lambda *_: canary.stopping.set())
    writer = threading.Thread(target=canary.keep_writing, daemon=True)
    writer.start()
    while not canary.stopping.is_set() and job.seconds_since_keepalive < args.patience:
        if canary.watching.wait(REPORT_EVERY_SECONDS):
            job.report(canary.watch())
            canary.stopping.wait(REPORT_EVERY_SECONDS)
    abandoned = not canary.stopping.is_set()
    canary.stopping.set()
    writer.join(LAST_WRITE_SECONDS)
    if canary.watching.is_set():
        job.report(canary.watch())
    if abandoned:
        with pymongo.timeout(30):
            canary_data.clear(client, shards)


if __name__ == "__main__":
    main(Job(Path(sys.argv[1])))
    # The roll waits for this exit, and a normal interpreter shutdown takes some tenths of a second.
    os._exit(0)
