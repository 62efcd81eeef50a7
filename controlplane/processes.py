"""Processes that outlive whoever started them, and how to find them again."""

import errno
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# The shell writes the record, so the process is on file even if its starter is killed in the meantime.
# It then exits, which leaves no child for the starter to reap.
# It first waits for a line, and starts nothing if its starter is gone before that.
# A process whose record cannot be written, as on a full disk, could never be found again, so it is ended.
# The usual soft limit of 1,024 open files is what 250 collections take.
UNRECORDED = 75
DETACH = (
    'read -r go || exit; ulimit -Sn "$(ulimit -Hn)"; "$@" >&2 </dev/null & '
    f'stat=$(cat /proc/$!/stat {BOOT_ID}); printf "%s\\n" "$stat" || {{ kill -9 $!; exit {UNRECORDED}; }}'
)


@dataclass(frozen=True)
class Process:
    """One process, named by its pid, start time and boot, since a pid alone is reused."""

    pid: int
    started: int

    @classmethod
    def with_pid(cls, pid: int) -> "Process | None":
        fields = _stat_of(pid)
        return cls(pid, int(fields[19])) if fields else None

    @classmethod
    def recorded_in(cls, record: Path) -> "Process | None":
        """Returns the process that `record` names, if it still runs."""
        try:
            stat, boot_id = record.read_text().splitlines()
            process = cls(int(stat.split()[0]), int(_after_name(stat)[19]))
        except (FileNotFoundError, ValueError, IndexError):
            return None
        return process if boot_id == BOOT_ID.read_text().strip() and process.is_running else None

    @property
    def stat(self) -> list[str] | None:
        """Returns the fields of /proc/PID/stat after the name, or None once the process has ended."""
        fields = _stat_of(self.pid)
        return fields if fields and int(fields[19]) == self.started else None

    @property
    def is_running(self) -> bool:
        return self.stat is not None

    @property
    def age(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.started / os.sysconf("SC_CLK_TCK")

    @property
    def arguments(self) -> list[str]:
        try:
            return Path(f"/proc/{self.pid}/cmdline").read_text(errors="replace").split("\0")
        except (FileNotFoundError, ProcessLookupError):
            return []

    def send(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            if self.is_running:
                os.kill(self.pid, number)

    def suspend(self, seconds: float) -> None:
        """Stops it, and waits for that. On a busy host its threads run on until one gets to the signal."""
        self.send(signal.SIGSTOP)
        deadline = time.monotonic() + seconds
        while (stat := self.stat) and stat[0] != "T" and time.monotonic() < deadline:
            time.sleep(0.001)

    def ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.is_running and time.monotonic() < deadline:
            time.sleep(0.01)
        return not self.is_running


def _stat_of(pid: int) -> list[str] | None:
    try:
        fields = _after_name(Path(f"/proc/{pid}/stat").read_text())
    except (FileNotFoundError, ProcessLookupError):
        return None
    # The main thread can be a zombie while others still hold the process's port and file locks.
    return None if fields[0] in "ZX" and fields[17] == "1" else fields


def _after_name(stat: str) -> list[str]:
    return stat.rpartition(")")[2].split()


def start_detached(
    command: Sequence[str | Path],
    *,
    record: Path,
    output: Path,
    confine: Callable[[int], None] = lambda pid: None,
    **popen: Any,
) -> None:
    """Starts a process that outlives this one. Call it under a lock, once `recorded_in` found none.

    `confine` gets the pid of the process's parent, before the process exists.
    """
    with (
        record.open("w") as record_file,
        output.open("a") as output_file,
        subprocess.Popen(
            ["/bin/sh", "-c", DETACH, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=record_file,
            stderr=output_file,
            cwd="/",
            start_new_session=True,
            **popen,
        ) as shell,
    ):
        try:
            confine(shell.pid)
            shell.communicate(b"\n", timeout=30)
        except subprocess.TimeoutExpired:
            shell.kill()
            raise
    if shell.returncode == UNRECORDED:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(record))


def record_this_process(record: Path) -> None:
    record_process(os.getpid(), record)


def record_process(pid: int, record: Path) -> None:
    record.write_text(Path(f"/proc/{pid}/stat").read_text() + BOOT_ID.read_text())
