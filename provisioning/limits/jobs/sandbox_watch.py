"""Watches a shared server's sandboxes, each against its own limits."""

import shutil
import threading
import time
from collections import defaultdict
from contextlib import suppress

import pymongo
from bson import Timestamp
from pymongo.errors import OperationFailure, PyMongoError

from controlplane.home import Home
from provisioning.domain import limits, pressure
from provisioning.domain.limits import Restriction, Stop
from provisioning.domain.pressure import Work
from provisioning.domain.sandboxes import is_sandbox_namespace
from provisioning.domain.sizes import MEGABYTE
from provisioning.drivers import process_control, restrictions, shared_sets, workload
from provisioning.drivers.connection_owners import ConnectionOwners
from provisioning.drivers.connections import Client
from provisioning.limits.jobs.member_watch import MemberWatch
from provisioning.limits.jobs.types import Incident, MemberArgs

# No sandbox can do harm without the server's CPU, so an idle server is seldom asked.
CPU_SECONDS = 0.05
IDLE_SECONDS = 10
MEASURE_SECONDS = 1
# Well within the shorter history, so that a backup which has just begun loses none.
HISTORY_SECONDS = 2
# The journal, and the files of what was dropped, stay on disk until a checkpoint.
CHECKPOINT_MB, CHECKPOINT_FILES = 64, 500


class SharedWatch(MemberWatch):
    def __init__(self, home: Home, name: str, args: MemberArgs, incidents: dict[str, Incident]) -> None:
        super().__init__(home, name, args, incidents)
        self._seen, self._seen_at = self.vitals, 0.0
        self._write_counts: dict[str, int] | None = {}
        self._threads_counted, self._counted_connections_at = 0, 0.0
        self._owners = ConnectionOwners(self.mongod)
        self._relieved_bytes = 0
        self._churn: dict[str, pressure.Churn] = {}
        self._oplog_use: dict[str, pressure.OplogUse] = defaultdict(pressure.OplogUse)
        self._oplog_read: Timestamp | None = None
        self._history_fitted_at = 0.0
        self._checkpointed = (0.0, 0)
        self._checkpoint = threading.Thread()

    @property
    def quota_bytes(self) -> int:
        assert self.args.quota_bytes is not None
        return self.args.quota_bytes

    def needs_check(self) -> bool:
        has_worked = abs(self.vitals.cpu_seconds - self._seen.cpu_seconds) >= CPU_SECONDS
        return super().needs_check() or has_worked or time.monotonic() - self._seen_at > IDLE_SECONDS

    def check(self) -> None:
        """Checks each limit separately, so that one which cannot be checked lifts no other."""
        self._seen, self._seen_at = self.vitals, time.monotonic()
        spilled = self.mongod.temporary_bytes
        self._checkpoint_if_due(spilled)
        self.attempt(super().check)
        with self.client() as client:
            work = [each for each in workload.operations(client) if is_sandbox_namespace(each.namespace)]
        self.deprioritize_long(work)
        self.attempt(lambda: self._limit_operations(work, spilled))
        self.attempt(lambda: self._limit_growth(work))
        self.attempt(self._limit_connections)

    def stop_new_files(self) -> None:
        """Does nothing: `_limit_growth` restricts only the sandboxes that go on writing."""

    def restore_priorities(self) -> None:
        """Does nothing: every check sets the priorities."""

    def _limit_growth(self, work: list[Work]) -> None:
        with self.client() as client:
            hello = client.admin.command("hello")
        if "lastWrite" in hello:
            self.attempt(self._fit_history)
        after, self._oplog_read = self._oplog_read, hello.get("lastWrite", {}).get("opTime", {}).get("ts")
        if not hello["isWritablePrimary"]:
            return
        if after and after != self._oplog_read:
            self.attempt(lambda: self._limit_oplog(after))
        running = {each.namespace for each in work}
        for namespace in running:
            self._restrict_if_over(namespace)
        for namespace in self._written() - running:
            self._restrict_if_over(namespace)

    def _fit_history(self) -> None:
        if time.monotonic() - self._history_fitted_at > HISTORY_SECONDS:
            self._history_fitted_at = time.monotonic()
            with self.client() as client:
                shared_sets.fit_history(client, shared_sets.reader_name(self.args.key))

    def _limit_oplog(self, after: Timestamp) -> None:
        assert self._oplog_read
        with self.client() as client:
            for namespace, added in shared_sets.oplog_bytes(client, after, self._oplog_read).items():
                if not is_sandbox_namespace(namespace):
                    continue
                if self._oplog_use[namespace].is_too_fast(added, self.quota_bytes, time.monotonic()):
                    self._stop_growth(client, namespace, Restriction.SPACE)
                    self.record_incident(namespace, Stop.WRITE_RATE)
                if shared_sets.turn_off_images(client, namespace):
                    self.record_incident(namespace, Stop.PRE_IMAGES)

    def _written(self) -> set[str]:
        """Returns the sandboxes that may have grown since the last check."""
        with self.client() as client:
            if self._write_counts is not None:
                before, self._write_counts = self._write_counts, workload.write_counts(client)
            if (counts := self._write_counts) is None:
                return set(filter(is_sandbox_namespace, client.list_database_names()))
        return {name for name in counts if counts[name] != before.get(name) and is_sandbox_namespace(name)}

    def _restrict_if_over(self, namespace: str) -> None:
        args = self.args
        with self.client() as client:
            try:
                with pymongo.timeout(MEASURE_SECONDS):
                    usage = restrictions.usage(client, namespace)
            except OperationFailure:
                # So that the next check measures it again.
                (self._write_counts or {}).pop(namespace, None)
                return
            server = limits.SharedServer(self.files, self.file_limit, args.places, args.reserve_bytes)
            found = limits.sandbox_restriction(usage, self.quota_bytes, server)
            churn = self._churn.setdefault(namespace, pressure.Churn(usage.stored_bytes))
            is_too_fast = churn.is_too_fast(usage.stored_bytes, self.quota_bytes, time.monotonic())
            if is_too_fast and not found.stops_growth:
                # The worker measures no rate, so it lifts this as soon as it hears of it.
                self._stop_growth(client, namespace, Restriction.SPACE)
                self.record_incident(namespace, Stop.WRITE_RATE)
            elif found.stops_growth:
                self._stop_growth(client, namespace, found)
            elif found:
                self.restrict(client, namespace, found)

    def _stop_growth(self, client: Client, namespace: str, restriction: Restriction) -> None:
        def end_writes() -> None:
            own = [each for each in workload.operations(client) if each.namespace == namespace]
            workload.end(client, [each for each in own if not each.is_delete])

        # Before, since changing a role waits for the busy disk. After, for what began in between.
        if restrictions.may_grow(client, namespace):
            end_writes()
        if self.restrict(client, namespace, restriction):
            end_writes()

    def _limit_operations(self, work: list[Work], spilled: int) -> None:
        overdue = [each for each in work if each.seconds > limits.SANDBOX_OPERATION_SECONDS]
        long = [each for each in work if each.seconds >= pressure.LONG_SECONDS]
        allowed = self.quota_bytes / 2 * max(1, len({each.namespace for each in long}))
        self._relieved_bytes = min(self._relieved_bytes, spilled)
        with self.client() as client:
            self.end(client, [each for each in overdue if not each.is_index_build], Stop.TIME)
            # Only what still runs can make them grow.
            if spilled > max(allowed, self._relieved_bytes):
                self._relieved_bytes = spilled
                self.end(client, pressure.victims(long, only_blocking=True), Stop.TEMPORARY_FILES)

    def _limit_connections(self) -> None:
        assert self.process
        # A connection has its thread before it logs in, so the count is repeated once a second.
        threads, before = self.vitals.threads, self._threads_counted
        is_settled = threads == before and time.monotonic() - self._counted_connections_at < 1
        if threads <= limits.SANDBOX_CONNECTIONS or is_settled:
            return
        self._threads_counted, self._counted_connections_at = threads, time.monotonic()
        with self.client() as client:
            found = self._owners.connections(client)
        for namespace, peers in found.items():
            if surplus := peers[limits.SANDBOX_CONNECTIONS :]:
                process_control.close_connections(self.process, set(surplus))
                self.record_incident(namespace, Stop.CONNECTIONS)

    def _checkpoint_if_due(self, spilled: int) -> None:
        used_mb = (shutil.disk_usage(self.mongod.data).used - spilled) / MEGABYTE
        before_mb, files = self._checkpointed
        if used_mb - before_mb <= CHECKPOINT_MB and self.files - files <= CHECKPOINT_FILES:
            self._checkpointed = min(used_mb, before_mb), min(self.files, files)
        elif not self._checkpoint.is_alive():
            self._checkpointed = used_mb, self.files
            self._checkpoint = threading.Thread(target=self._take_checkpoint, daemon=True)
            self._checkpoint.start()

    def _take_checkpoint(self) -> None:
        with suppress(PyMongoError), self.client() as client:
            client.admin.command("fsync")
