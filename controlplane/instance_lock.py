"""One `changeover up`, `agent` or `down` at a time in a home."""

import fcntl
import os
import signal

from controlplane.home import Home
from controlplane.processes import Process, record_this_process
from controlplane.refusals import Conflict

STOP_SECONDS = 15


def control_plane(home: Home) -> Process | None:
    return Process.recorded_in(home.run / "control-plane.process")


def lock_home(home: Home, across_exec: bool = True) -> None:
    """Locks the home until this process ends. The lock is a bare descriptor, so it can survive an exec."""
    lock = os.open(home.run / "control-plane.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        if holder := control_plane(home):
            raise Conflict(
                "already_up",
                f"Changeover is already up in {home.root} (process {holder.pid}). "
                "Stop it, or set CHANGEOVER_HOME to another folder.",
            ) from None
        raise Conflict("home_busy", f"Another `changeover up` or `down` is running in {home.root}.") from None
    os.set_inheritable(lock, across_exec)


def lock_home_as_control_plane(home: Home, across_exec: bool = True) -> None:
    lock_home(home, across_exec)
    record_this_process(home.run / "control-plane.process")


def stop_control_plane(home: Home) -> bool:
    """Stops the control plane or agent, and returns whether it was running."""
    process = control_plane(home)
    if process:
        process.send(signal.SIGTERM)
        if not process.ends_within(STOP_SECONDS):
            process.send(signal.SIGKILL)
            process.ends_within(STOP_SECONDS)
    return process is not None
