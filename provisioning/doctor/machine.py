"""Checks of the processor and the kernel, from what /proc and /sys say of them."""

import ctypes
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from provisioning.doctor.findings import Caution, Fault, Finding, Findings, NotChecked
from provisioning.domain.limits import connection_limit, file_limit
from provisioning.drivers.cgroups import V1_NAMES, Cgroup
from provisioning.drivers.mongod import PORTS

ADVISED_LIMIT = 64000
# Below this limit, a member can have only some hundreds of collections or connections.
LEAST_LIMIT = 4096
LEAST_MEMORY_MB = 1800
# mongod maps two regions for each connection.
ADVISED_MAPS = 2 * ADVISED_LIMIT
KERNELS_WITHOUT_8_0 = ((6, 19, 0), (7, 0, 13))
TIME_ERROR = 5
HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage")
# MongoDB's manual advises these from 8.0 on. Older members turn huge pages off for their own process.
ADVISED_HUGE_PAGES = {"enabled": "always", "defrag": "defer+madvise", "khugepaged/max_ptes_none": "0"}


@dataclass(frozen=True)
class Machine:
    proc: Path = Path("/proc")
    # The control plane's process, if it runs: members inherit their limits and cgroup from it.
    pid: str = "self"

    def processor(self) -> Findings:
        listed = re.search(r"^(flags|Features)\s*:(.*)", self._read("cpuinfo"), re.MULTILINE)
        needed, name = ("avx", "AVX") if not listed or listed[1] == "flags" else ("atomics", "ARMv8.2-A")
        if not listed or needed not in listed[2].split():
            yield Fault(
                f"The processor lacks {name}, without which MongoDB does not start.",
                "On a virtual machine, pass the host's CPU type through. Otherwise use another machine.",
            )

    def memory(self) -> Findings:
        if (total_mb := int(self._read("meminfo").split()[1]) // 1024) < LEAST_MEMORY_MB:
            yield Caution(
                f"The machine has {total_mb:,} MB, which leaves little for members.", "Give it 2 GB or more."
            )

    def kernel(self) -> Findings:
        release = self._setting("kernel.osrelease")
        number = tuple(map(int, [*re.findall(r"\d+", release.partition("-")[0]), "0"][:3]))
        if KERNELS_WITHOUT_8_0[0] <= number <= KERNELS_WITHOUT_8_0[1]:
            yield Fault(
                f"MongoDB 8.0 and later do not start on Linux {release}.",
                "Boot a kernel from before 6.19, or from 7.0.14 on.",
            )
        if (maps := int(self._setting("vm.max_map_count"))) < ADVISED_MAPS:
            yield _sysctl(f"A process can map only {maps:,} regions of memory", "vm.max_map_count=262144")
        if self._setting("vm.zone_reclaim_mode") not in ("", "0"):
            yield _sysctl(
                "The kernel drops cached data before it uses another NUMA node's memory",
                "vm.zone_reclaim_mode=0",
            )
        if self._setting("vm.overcommit_memory") == "2":
            yield _sysctl("The kernel refuses memory that MongoDB only reserves", "vm.overcommit_memory=0")
        low, high = map(int, self._setting("net.ipv4.ip_local_port_range").split())
        reserved = re.findall(r"(\d+)-(\d+)", self._setting("net.ipv4.ip_local_reserved_ports"))
        is_reserved = any(int(first) <= PORTS[0] and PORTS[-1] <= int(last) for first, last in reserved)
        if low <= PORTS[-1] and PORTS[0] <= high and not is_reserved:
            yield _sysctl(
                "An outgoing connection can take the port of a member that is restarting",
                f"net.ipv4.ip_local_reserved_ports={PORTS[0]}-{PORTS[-1]}",
            )

    def limits(self) -> Findings:
        # A member's soft limit of open files is raised to the hard one as it starts.
        if (files := self._limits("open files")[1]) < ADVISED_LIMIT:
            held, connections = file_limit(sys.maxsize, files), connection_limit(sys.maxsize, files)
            yield self._too_low(
                files,
                f"open files, so on any plan a member holds at most {held:,} collections and indexes, "
                f"and {connections:,} connections",
                "LimitNOFILE",
                "-Hn",
            )
        if (processes := self._limits("processes")[0]) < ADVISED_LIMIT:
            yield self._too_low(processes, "processes, and members inherit that", "LimitNPROC", "-u")

    def _limits(self, what: str) -> list[int]:
        """Returns a resource's soft and hard limits."""
        listed = self._read(f"{self.pid}/limits").partition(f"Max {what}")[2].split()[:2]
        return [sys.maxsize if limit == "unlimited" else int(limit) for limit in listed]

    def _too_low(self, limit: int, what: str, option: str, flag: str) -> Finding:
        whose = "This shell" if self.pid == "self" else "The running Changeover"
        return (Fault if limit < LEAST_LIMIT else Caution)(
            f"{whose} is limited to {limit:,} {what}.",
            f"Set {option}={ADVISED_LIMIT} in the systemd unit, or run `ulimit {flag} {ADVISED_LIMIT}` as "
            "root before you start it. Members get the new limit at their next restart.",
        )

    def capsules(self) -> Findings:
        if os.geteuid() != 0:
            yield Caution(
                "Members run as this user, with no limits, and could read the keys.",
                "Run Changeover as root.",
            )
            return
        fix = "Use the two systemd units of docs/guides/server.md, and set CHANGEOVER_CGROUP as it says."
        try:
            folders = Cgroup.placed("probe", self.proc / self.pid).folders
        except OSError as error:
            yield Caution(f"Members get no limits: {error}.", fix)
            return
        usable = {name for name, folder in folders.items() if os.access(Path(folder).parent, os.W_OK)}
        if missing := sorted(V1_NAMES.keys() - usable):
            yield Caution(f"Members cannot be limited by cgroup in: {', '.join(missing)}.", fix)

    def _read(self, name: str) -> str:
        return (self.proc / name).read_text(errors="replace")

    def _setting(self, name: str) -> str:
        """Returns a kernel setting, or "" if this kernel has none of that name."""
        path = self.proc / "sys" / name.replace(".", "/")
        return path.read_text().strip() if path.exists() else ""


def _sysctl(problem: str, setting: str) -> Caution:
    return Caution(
        f"{problem}.", f"Put {setting} into /etc/sysctl.d/changeover.conf, and run `sysctl --system`."
    )


def huge_pages(folder: Path = HUGE_PAGES) -> Findings:
    if not folder.exists():
        yield NotChecked("This kernel has no transparent huge pages.")
        return
    for name, advised in ADVISED_HUGE_PAGES.items():
        # A file of choices lists them all, with the present one in brackets.
        present = (folder / name).read_text().rpartition("[")[2].partition("]")[0].strip()
        if present != advised:
            yield Caution(
                f"Transparent huge pages have {name} at {present}. MongoDB 8.0 and later want {advised}.",
                f"Add the line `w {folder / name} - - - - {advised}` to /etc/tmpfiles.d/changeover.conf, "
                "and run `systemd-tmpfiles --create changeover.conf`. It does not affect older members.",
            )


def clock_state() -> int:
    """Returns the kernel's clock state. adjtimex(2) only reads when its first field is zero."""
    return ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512))


def time_service(state: int) -> Findings:
    if state == TIME_ERROR:
        yield Caution(
            "This machine's clock is not synchronized.", "Run `timedatectl set-ntp true`, or chrony."
        )
