"""What MongoDB has no command for, done to its process from outside."""

import ctypes
import errno
import os
import re
import socket
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from controlplane.processes import Process
from provisioning.domain.sizes import MEGABYTE

# The same numbers on every architecture. Python has no wrapper for the second, and conda's has neither.
PIDFD_OPEN, PIDFD_GETFD = 434, 438
PR_SET_THP_DISABLE = 41
_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Vitals:
    cpu_seconds: float
    # Each connection has one.
    threads: int
    resident_mb: float


def vitals(process: Process) -> Vitals | None:
    """Return a process's figures, or None once it has ended.

    One read, so it can be asked many times a second.
    """
    if not (stat := process.stat):
        return None
    cpu_seconds = (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
    return Vitals(cpu_seconds, int(stat[17]), int(stat[21]) * os.sysconf("SC_PAGE_SIZE") / MEGABYTE)


def _figure(path: str, name: str) -> int:
    found = re.search(rf"^{name}\D+(\d+)", Path(path).read_text(), re.MULTILINE)
    assert found
    return int(found[1])


def descriptor_limit(process: Process) -> int:
    return _figure(f"/proc/{process.pid}/limits", "Max open files")


def host_memory_mb() -> int:
    return _figure("/proc/meminfo", "MemTotal") // 1024


def host_available_mb() -> int:
    return _figure("/proc/meminfo", "MemAvailable") // 1024


def disable_huge_pages() -> None:
    """Turn off transparent huge pages for this process and its children, whatever the host's setting."""
    _libc.prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)


def set_priorities(process: Process, low: Collection[str], usual: Collection[str]) -> None:
    """Give the named threads low or usual CPU priority.

    MongoDB names each connection's thread as `$currentOp` does.
    """
    policies = dict.fromkeys(low, os.SCHED_IDLE) | dict.fromkeys(usual, os.SCHED_OTHER)
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        # Root in a container may lack the right.
        with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            if (name := (task / "comm").read_text().strip()) in policies:
                os.sched_setscheduler(int(task.name), policies[name], os.sched_param(0))


def close_connections(process: Process, peers: Collection[str]) -> None:
    for connection in connections_from(process, peers):
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def close_connections_except(process: Process, peers: Collection[str | None]) -> None:
    for connection in connections_from(process):
        with suppress(OSError):
            if _peer(connection) not in peers:
                connection.shutdown(socket.SHUT_RDWR)


def connections_from(process: Process, peers: Collection[str] | None = None) -> Iterator[socket.socket]:
    """Lend a process's TCP connections in turn: all, or those from these "ip:port".

    It takes the right to trace, which root has.
    """
    if (handle := _libc.syscall(PIDFD_OPEN, process.pid, 0)) < 0:
        raise _last_error()
    try:
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            if connection := _copy_of_socket(handle, link):
                with connection:
                    if (peer := _peer(connection)) and (peers is None or peer in peers):
                        yield connection
    finally:
        os.close(handle)


def _last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _copy_of_socket(handle: int, link: Path) -> socket.socket | None:
    """None for a file, and for a descriptor that has been closed meanwhile."""
    try:
        if not str(link.readlink()).startswith("socket:"):
            return None
    except FileNotFoundError:
        return None
    if (copy := _libc.syscall(PIDFD_GETFD, handle, int(link.name), 0)) < 0:
        if (error := _last_error()).errno == errno.EBADF:
            return None
        raise error
    try:
        with suppress(OSError):  # The number may have gone to a file meanwhile.
            return socket.fromfd(copy, socket.AF_INET, socket.SOCK_STREAM)
        return None
    finally:
        os.close(copy)


def _peer(connection: socket.socket) -> str:
    """Empty for a listener, and for a socket that is not TCP."""
    with suppress(OSError):
        if connection.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL) == socket.IPPROTO_TCP:
            host, port, *_ = connection.getpeername()
            return f"{host}:{port}"
    return ""
