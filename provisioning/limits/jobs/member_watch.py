"""Watches any member's memory and its number of files."""

import logging
import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress

from msgspec import structs
from pymongo.errors import PyMongoError

from controlplane.home import Home
from controlplane.processes import Process
from provisioning.domain import limits, pressure
from provisioning.domain.limits import Restriction, Stop
from provisioning.domain.pressure import Work
from provisioning.drivers import process_control, restrictions, workload
from provisioning.drivers.connections import Client, connected, listens
from provisioning.drivers.mongod import Mongod
from provisioning.drivers.unix_users import UnixUser
from provisioning.limits.jobs.types import Incident, MemberArgs, MemberReport

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
QUIET_SECONDS = 600
# Counting 16,000 files takes some 10 ms. The folder's time does not show changes in folders below it.
COUNT_SECONDS, RECOUNT_SECONDS = 0.5, 30
# The host has no room to spare with less than this share of its memory available.
HOST_RESERVE_SHARE = 0.05


def _spare_mb() -> float:
    return process_control.host_available_mb() - HOST_RESERVE_SHARE * process_control.host_memory_mb()


class MemberWatch:
    def __init__(self, home: Home, name: str, args: MemberArgs, incidents: dict[str, Incident]) -> None:
        self.name = name
        self.mongod = Mongod(home, name, UnixUser.for_members(home.secret("host.id")))
        self.args = args
        self.process: Process | None = None
        self.vitals = process_control.Vitals(0, 0, 0)
        self.files = self.descriptors = 0
        self.incidents = dict(incidents)
        self._quiet_until: dict[str, float] = {}
        self._deprioritized: set[str] = set()
        self._counted_at = self._folder_time = self._relieved_mb = 0.0

    @property
    def file_limit(self) -> int:
        return limits.file_limit(self.args.memory_mb, self.descriptors) if self.descriptors else 0

    @property
    def report(self) -> MemberReport:
        return MemberReport(self.files, self.file_limit, dict(self.incidents))

    def read_vitals(self) -> bool:
        """Reads the process's vitals and returns whether it runs. It works even while the server hangs."""
        if not (vitals := self.process and process_control.vitals(self.process)):
            self.process, self.descriptors, self._relieved_mb = self.mongod.process, 0, 0
            return False
        self.vitals = vitals
        if vitals.resident_mb > pressure.danger_mb(self.args.memory_mb):
            with suppress(OSError):
                self._raise_memory_limit()
        return True

    def _raise_memory_limit(self) -> None:
        """Raises the memory limit. The worker lowers it once the member fits its plan again."""
        isolation, memory_mb = self.mongod.isolation, self.args.memory_mb
        wanted_mb = min(limits.EMERGENCY_BURST * memory_mb, self.vitals.resident_mb + _spare_mb())
        if (cgroup := isolation.cgroup) and 0 < isolation.memory_limit_mb < int(wanted_mb):
            cgroup.limit_memory(int(wanted_mb))

    def needs_check(self) -> bool:
        return not self.descriptors or self._is_short_of_memory() or self._is_count_due()

    def attempt(self, work: Callable[[], None]) -> None:
        """Runs `work`, and logs each kind of error now and then, without its text, which may quote data."""
        try:
            work()
        except Exception as error:
            kind = type(error).__name__
            if time.monotonic() > self._quiet_until.get(kind, 0):
                self._quiet_until[kind] = time.monotonic() + QUIET_SECONDS
                is_bug = not isinstance(error, PyMongoError | OSError)
                logger.warning("%s: %s: %s", time.ctime(), self.name, kind, exc_info=is_bug)

    def check(self) -> None:
        assert self.process
        self.descriptors = self.descriptors or process_control.descriptor_limit(self.process)
        if self._is_short_of_memory():
            with self.client() as client:
                # First, or each of the commands that follow would wait for a core.
                self.deprioritize_long(work := workload.operations(client))
                self.end(client, pressure.victims(work + workload.idle_cursors(client)), Stop.MEMORY)
            self._relieved_mb = self.vitals.resident_mb
        if self._is_count_due():
            self._counted_at, self._folder_time = time.monotonic(), self._changed_at()
            self.files = self.mongod.files
            self.restore_priorities()
            if self.files >= min(self.file_limit, self.args.others_file_limit or self.file_limit):
                self.stop_new_files()

    def client(self, router: str = "") -> AbstractContextManager[Client]:
        """Connects to the member, or to one of its cluster's routers."""
        access = self.args.access
        login = access.router if router or self.args.is_router else access.member
        return connected(login(router or self.args.address), TIMEOUT_SECONDS)

    def update(self, args: MemberArgs) -> None:
        self.args = args
        for namespace, at in args.entered.items():
            if (incident := self.incidents.get(namespace)) and incident.at == at:
                del self.incidents[namespace]

    def record_incident(self, namespace: str, stop: Stop | None = None) -> None:
        now = time.time()
        incident = Incident(now, stop, now) if stop else self.incidents.get(namespace, Incident(now))
        self.incidents[namespace] = structs.replace(incident, at=now)

    def end(self, client: Client, work: Iterable[Work], stop: Stop) -> None:
        workload.end(client, work := list(work))
        for namespace in {each.namespace for each in work}:
            self.record_incident(namespace, stop)

    def deprioritize_long(self, work: list[Work]) -> None:
        """Lowers the priority of long operations while they run. It needs root, who alone can undo it."""
        assert self.process
        threads = {each.thread for each in work if each.seconds >= pressure.LONG_SECONDS}
        if threads != self._deprioritized and os.geteuid() == 0:
            process_control.set_priorities(self.process, low=threads, usual=self._deprioritized - threads)
            self._deprioritized = threads

    def restore_priorities(self) -> None:
        if self._deprioritized:
            with self.client() as client:
                work = workload.operations(client)
            self.deprioritize_long([each for each in work if each.thread in self._deprioritized])

    def stop_new_files(self) -> None:
        namespace, routers = self.args.namespace, self.args.routers
        with self.client() as client:
            if not (namespace and client.admin.command("hello")["isWritablePrimary"]):
                return
        # A cluster's roles are kept by its config servers.
        with self.client(next(filter(listens, routers), "")) as client:
            self.restrict(client, namespace, Restriction.FILES)

    def restrict(self, client: Client, namespace: str, restriction: Restriction) -> bool:
        """Restricts a database, and returns whether that changed anything.

        It records an incident even after an error, or the worker might never lift the restriction.
        """
        has_changed = True
        try:
            has_changed = restrictions.apply(client, namespace, restriction, bool(self.args.quota_bytes))
        finally:
            if has_changed:
                self.record_incident(namespace)
        return has_changed

    def _is_short_of_memory(self) -> bool:
        memory_mb, used_mb = self.args.memory_mb, self.vitals.resident_mb
        self._relieved_mb = min(self._relieved_mb, used_mb)
        has_grown = used_mb > max(memory_mb, self._relieved_mb + pressure.GROWTH_SHARE * memory_mb)
        # It may use more than its plan's memory only while the host can spare it.
        return has_grown and (used_mb > pressure.danger_mb(memory_mb) or _spare_mb() <= 0)

    def _is_count_due(self) -> bool:
        age = time.monotonic() - self._counted_at
        return age > RECOUNT_SECONDS or (age > COUNT_SECONDS and self._changed_at() != self._folder_time)

    def _changed_at(self) -> float:
        try:
            return self.mongod.data.stat().st_mtime
        except FileNotFoundError:
            return 0
