"""A control group, in the files of cgroup v2 or v1. It lies below CHANGEOVER_CGROUP, or our own."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from controlplane.text import bare
from provisioning.domain.sizes import MEGABYTE

V1_NAMES = {"memory": "memory", "cpu": "cpu", "io": "blkio"}
# A v2 group that holds processes cannot limit its children, so the control plane has to sit in a leaf.
# Its name also says that the group above is ours to divide.
LEAF = "control"


@dataclass(frozen=True)
class Cgroup:
    version: int
    # By controller, of those that the host has. In v2 it is one folder for all.
    folders: Mapping[str, str]

    @classmethod
    def placed(cls, name: str, process: Path = Path("/proc/self")) -> "Cgroup":
        """Return the cgroup that this name would have, without creating it."""
        named = bare(os.environ.get("CHANGEOVER_CGROUP", "")).removeprefix("/sys/fs/cgroup")
        above = _named_folders(named, process) if named else _own_folders(process)
        if "memory" in above:
            return cls(1, {ours: str(above[its] / name) for ours, its in V1_NAMES.items() if its in above})
        if "" not in above:
            raise OSError("no cgroup file system is mounted")
        parent = above[""] if named else _delegated(above[""])
        offered = (parent / "cgroup.controllers").read_text().split()
        return cls(2, {controller: str(parent / name) for controller in V1_NAMES if controller in offered})

    @classmethod
    def around(cls, pid: int, name: str) -> "Cgroup | None":
        """Return a running process's cgroup, if it has this name."""
        own = {its: at for its, at in _own_folders(Path(f"/proc/{pid}")).items() if at.name == name}
        if "memory" in own:
            return cls(1, {ours: str(own[its]) for ours, its in V1_NAMES.items() if its in own})
        if "" not in own:
            return None
        offered = (own[""] / "cgroup.controllers").read_text().split()
        return cls(2, {controller: str(own[""]) for controller in V1_NAMES if controller in offered})

    def make(self) -> None:
        for folder in self._distinct:
            if self.version == 2:
                _vacate(folder.parent)
                switches = " ".join(f"+{controller}" for controller in self.folders)
                (folder.parent / "cgroup.subtree_control").write_text(switches)
            folder.mkdir(exist_ok=True)

    def admit(self, pid: int) -> None:
        for folder in self._distinct:
            (folder / "cgroup.procs").write_text(str(pid))

    def remove(self) -> None:
        """Remove the cgroup. That fails while a process is inside."""
        for folder in self._distinct:
            with suppress(FileNotFoundError):
                folder.rmdir()

    def holds(self, pid: int) -> bool:
        with suppress(FileNotFoundError):
            return any(str(pid) in (at / "cgroup.procs").read_text().split() for at in self._distinct)
        return False

    @property
    def memory_limit_mb(self) -> float:
        limit = self._file("memory", "memory.limit_in_bytes", "memory.max").read_text().strip()
        return float("inf") if limit == "max" else int(limit) / MEGABYTE

    @property
    def unreclaimable_mb(self) -> float:
        """Return the memory in use apart from cached files, which the kernel drops to meet a limit."""
        return self._count("memory.stat", "memory.stat", "rss" if self.version == 1 else "anon") / MEGABYTE

    @property
    def oom_kills(self) -> int:
        return self._count("memory.oom_control", "memory.events", "oom_kill")

    def limit_memory(self, megabytes: int) -> None:
        """Limit memory, with no swap. Below `unreclaimable_mb`, v1 refuses and v2 kills."""
        limit = str(megabytes * MEGABYTE)
        swap = self._file("memory", "memory.memsw.limit_in_bytes", "memory.swap.max")
        writes = [(self._file("memory", "memory.limit_in_bytes", "memory.max"), limit)]
        if swap.exists():
            # In v1 it limits memory and swap together, and may never be the lower of the two.
            place = 0 if megabytes > self.memory_limit_mb else 1
            writes.insert(place, (swap, limit if self.version == 1 else "0"))
        for path, value in writes:
            path.write_text(value)

    def protect_memory(self, megabytes: int) -> None:
        """Set `memory.low`: a host that runs short first takes cached files from groups above theirs.

        That holds only as far as every group above has a `memory.low` too. v1 has only a deprecated
        soft limit, which a recent kernel accepts and ignores.
        """
        if self.version == 2:
            (self._folder("memory") / "memory.low").write_text(str(megabytes * MEGABYTE))

    @property
    def cpu_weight(self) -> int:
        value = int(self._file("cpu", "cpu.shares", "cpu.weight").read_text())
        return round(value * 100 / 1024) if self.version == 1 else value

    def weigh_cpu(self, weight: int) -> None:
        """Set the CPU weight. v1 calls 1024 what v2 calls 100."""
        value = weight * 1024 // 100 if self.version == 1 else weight
        self._file("cpu", "cpu.shares", "cpu.weight").write_text(str(value))

    def limit_io(self, disk: str, mb_per_second: int) -> None:
        """Limit the disk's read and write rates; 0 lifts the limit."""
        rate, folder = mb_per_second * MEGABYTE, self._folder("io")
        if self.version == 2:
            (folder / "io.max").write_text(f"{disk} rbps={rate or 'max'} wbps={rate or 'max'}")
            return
        for direction in ("read", "write"):
            (folder / f"blkio.throttle.{direction}_bps_device").write_text(f"{disk} {rate}")

    @property
    def _distinct(self) -> list[Path]:
        return sorted({Path(folder) for folder in self.folders.values()})

    def _folder(self, controller: str) -> Path:
        if controller not in self.folders:
            raise OSError(f"the host offers no {controller} controller")
        return Path(self.folders[controller])

    def _file(self, controller: str, v1: str, v2: str) -> Path:
        return self._folder(controller) / (v1 if self.version == 1 else v2)

    def _count(self, v1: str, v2: str, name: str) -> int:
        lines = self._file("memory", v1, v2).read_text().splitlines()
        return int(dict(line.split() for line in lines).get(name, 0))


def _own_folders(process: Path) -> dict[str, Path]:
    entries = (line.split(":", 2) for line in (process / "cgroup").read_text().splitlines())
    own = {name: Path(path) for _, names, path in entries for name in names.split(",")}
    return dict(_folders(own, process))


def _named_folders(path: str, process: Path) -> dict[str, Path]:
    """Return the folders of a named cgroup, such as that of a systemd unit that only keeps them open."""
    folders = dict(_folders(dict.fromkeys([*V1_NAMES.values(), ""], Path("/", path)), process))
    if (main := folders.get("memory", folders.get(""))) and not main.is_dir():
        raise OSError("the cgroup that CHANGEOVER_CGROUP names does not exist")
    return {name: folder for name, folder in folders.items() if folder.is_dir()}


def _folders(own: Mapping[str, Path], process: Path) -> Iterator[tuple[str, Path]]:
    """Yield the folder at which each cgroup path is mounted: by v1 controller, and under "" for v2."""
    for line in (process / "mountinfo").read_text().splitlines():
        fields = line.split(" ")
        (root, mount_point), (kind, _, options) = fields[3:5], fields[-3:]
        for name in {"cgroup": options.split(","), "cgroup2": [""]}.get(kind, []):
            # A container sees only its own part of the tree, but its whole path.
            if name in own and own[name].is_relative_to(root):
                yield name, mount_point / own[name].relative_to(root)


def _delegated(own: Path) -> Path:
    if own.name == LEAF:
        return own.parent
    # Only the root of the whole tree lacks this file, and it alone may hold both processes and limits.
    if not (own / "cgroup.type").exists():
        return own
    raise OSError("no cgroup is delegated to Changeover (name one in CHANGEOVER_CGROUP)")


def _vacate(parent: Path) -> None:
    """Move a cgroup's own processes to a leaf. Before version 254, systemd cannot put them there."""
    if (parent / "cgroup.type").exists():
        for pid in (parent / "cgroup.procs").read_text().split():
            (parent / LEAF).mkdir(exist_ok=True)
            with suppress(ProcessLookupError):
                (parent / LEAF / "cgroup.procs").write_text(pid)


def disk_of(path: Path, devices: Path = Path("/sys/dev/block")) -> str:
    """Return a path's disk as "major:minor". The kernel limits whole disks, not partitions."""
    number = path.stat().st_dev
    device = (devices / f"{os.major(number)}:{os.minor(number)}").resolve()
    if not device.exists():
        raise OSError("the file system of CHANGEOVER_HOME is not directly on a disk")
    return ((device.parent if (device / "partition").exists() else device) / "dev").read_text().strip()
