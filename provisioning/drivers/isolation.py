"""What keeps a member from its neighbours: a Unix user and a cgroup of its own. Use it under its lock."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field

from controlplane.files import write_atomically
from controlplane.home import Home
from provisioning.domain import limits
from provisioning.domain.sizes import Size
from provisioning.domain.text import sentence
from provisioning.drivers import unix_users
from provisioning.drivers.cgroups import Cgroup, disk_of
from provisioning.drivers.process_control import host_memory_mb
from provisioning.drivers.unix_users import UnixUser

NOT_ROOT = "Changeover does not run as root on its host, so it has no Unix user or limits of its own."
# Of a plan's memory, what a process may hold when it is moved to that plan.
FITTING_SHARE = 0.85
# cgroup v1 gives a huge number for no limit.
NO_LIMIT_MB = 2**32
RECORD_PREFIX = "capsule-"


@dataclass
class Isolation:
    """A member's Unix user and cgroup.

    What the host cannot give is noted, and the member runs all the same.
    """

    home: Home
    name: str
    _gaps: list[str] = field(default_factory=list)

    @property
    def why_not_isolated(self) -> str:
        return " ".join(self._gaps)

    @property
    def user_name(self) -> str:
        return unix_users.name_of(self.home.secret("host.id"), self.name)

    @property
    def cgroup(self) -> Cgroup | None:
        """Return the recorded cgroup. The control plane may have been started in another one meanwhile."""
        try:
            return Cgroup(**json.loads((self.home.run / f"{RECORD_PREFIX}{self.name}").read_text()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def prepare(self, size: Size, files: int = 0) -> UnixUser | None:
        """Set up isolation for one run of the process, on that many files.

        Returns its own user, if it has one.
        """
        if os.geteuid() != 0:
            self._gaps.append(NOT_ROOT)
            return None
        limit_mb = limits.start_limit_mb(size.memory_mb, files, self.killed_at_mb, host_memory_mb())
        with suppress(OSError):
            self.remove_cgroup()
        self._record(None)
        with self._noting("It has no resource limits"):
            self._make_cgroup(size, limit_mb)
        with self._noting("It has no Unix user of its own"):
            return unix_users.add(self.user_name)
        return None

    def _make_cgroup(self, size: Size, limit_mb: int) -> None:
        cgroup = Cgroup.placed(self.user_name)
        self._record(cgroup)
        try:
            cgroup.make()
        except OSError:
            cgroup.remove()
            self._record(None)
            raise
        with self._noting("Its memory is not limited"):
            if size.memory_mb:
                cgroup.limit_memory(limit_mb)
                cgroup.protect_memory(size.memory_mb)
        self.share(cgroup, size)

    def reclaim(self, pid: int) -> None:
        """Record the cgroup of a running process whose record was lost."""
        if os.geteuid() == 0:
            self._record(Cgroup.around(pid, self.user_name))

    def admit(self, pid: int) -> None:
        if cgroup := self.cgroup:
            with self._noting("It has no resource limits"):
                cgroup.admit(pid)

    def share(self, cgroup: Cgroup, size: Size) -> None:
        """Set the CPU and disk limits, which are safe to change in either direction at any time."""
        with self._noting("Its CPU is not weighted"):
            cgroup.weigh_cpu(size.cpu_weight)
        with self._noting("Its disk speed is not limited", matters=bool(size.io_mb_per_second)):
            cgroup.limit_io(disk_of(self.home.members), size.io_mb_per_second)

    @property
    def memory_limit_mb(self) -> float:
        """Return the memory limit, or 0 if there is none."""
        with suppress(OSError):
            if (cgroup := self.cgroup) and (limit_mb := cgroup.memory_limit_mb) < NO_LIMIT_MB:
                return limit_mb
        return 0

    def fit_memory(self, memory_mb: int) -> str | None:
        """Give a running process a plan's memory limit. Returns why a lower one has to wait, or None."""
        cgroup, limit_mb = self.cgroup, limits.memory_limit_mb(memory_mb)
        assert cgroup
        if (
            limit_mb < cgroup.memory_limit_mb
            and (held := cgroup.unreclaimable_mb) > FITTING_SHARE * memory_mb
        ):
            return f"it still uses {held:,.0f} MB, too much for a plan of {memory_mb:,} MB"
        cgroup.limit_memory(limit_mb)
        cgroup.protect_memory(memory_mb)
        return None

    @property
    def killed_at_mb(self) -> float:
        """Return the limit at which the kernel killed the last run, or 0."""
        with suppress(OSError):
            if (cgroup := self.cgroup) and cgroup.oom_kills:
                return self.memory_limit_mb
        return 0

    @property
    def oom_error(self) -> str:
        """Describe an out-of-memory kill, or return "". The kernel gives the process no time to log it."""
        limit_mb = self.killed_at_mb
        return (
            f"the kernel killed it for lack of memory (its limit is {limit_mb:,.0f} MB)" if limit_mb else ""
        )

    def remove_cgroup(self) -> None:
        """Remove the cgroup, once the process has ended."""
        if not (cgroup := self.cgroup):
            return None
        # Its last thread leaves the group a moment after the process is gone.
        for _ in range(50):
            with suppress(OSError):
                return cgroup.remove()
            time.sleep(0.02)
        return cgroup.remove()

    def remove(self) -> None:
        """Remove the cgroup and the user. The files must be gone first, since the uid will be reused."""
        record = self.home.run / f"{RECORD_PREFIX}{self.name}"
        if record.exists():
            self.remove_cgroup()
            unix_users.remove(self.user_name)
            record.unlink()

    def _record(self, cgroup: Cgroup | None) -> None:
        """Record the cgroup before anything is created, so that all of it can be found again."""
        write_atomically(self.home.run / f"{RECORD_PREFIX}{self.name}", json.dumps(cgroup and asdict(cgroup)))

    @contextmanager
    def _noting(self, gap: str, matters: bool = True) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Customers read it, so it names no path.
            cause = f"the kernel answers “{error.strerror}”" if error.strerror else str(error)
            self._gaps += [sentence(f"{gap}: {cause}")] if matters else []


def isolations_in(home: Home) -> list[Isolation]:
    records = sorted(home.run.glob(f"{RECORD_PREFIX}*"))
    return [Isolation(home, record.name.removeprefix(RECORD_PREFIX)) for record in records]


def remove_cgroups(home: Home) -> None:
    """Remove the home's cgroups, once every member has stopped. The users stay, since they own files."""
    for isolation in isolations_in(home):
        with suppress(OSError):
            isolation.remove_cgroup()
