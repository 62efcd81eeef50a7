"""Keeps the control plane's processes running. It imports no Django, so that it stays small."""

import ctypes
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn

from controlplane.backoff import Backoff
from controlplane.processes import record_this_process

CONFIG_VARIABLE = "CHANGEOVER_SUPERVISOR_PLAN"
PR_SET_PDEATHSIG = 1
STEADY_SECONDS = 10
BACKOFF = Backoff.doubling(1, 15)
GRACE_SECONDS = 3
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class SupervisorConfig:
    # By name. The others need the first, so it is the last to be stopped.
    children: dict[str, list[str]]
    records: str
    # Of the web server. An agent has none, and its worker says when it is ready.
    host: str = ""
    port: int = 0
    ready_message: str = ""


def record_of(records: Path, child: str) -> Path:
    return records / f"part-{child}.process"


def become_supervisor(config: SupervisorConfig) -> NoReturn:
    """Replaces this process with the supervisor, which frees the memory that Django took."""
    os.environ[CONFIG_VARIABLE] = json.dumps(asdict(config))
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-P", "-m", "controlplane.supervisor"])


def die_with_parent(parent: int, by: signal.Signals = signal.SIGKILL) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, by)
    if os.getppid() != parent:
        os._exit(1)


def say(line: str) -> None:
    # A closed terminal or pipe is no reason to stop serving.
    with suppress(OSError):
        print(line, flush=True)


def notify_systemd(address: str) -> None:
    """Ends `systemctl start`, for a unit with Type=notify."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.settimeout(2)
        channel.sendto(b"READY=1", "\0" + address[1:] if address.startswith("@") else address)


def pause_after(early_exits: int) -> float:
    """Returns the seconds before a restart. Only a child that keeps ending soon after its start waits."""
    return BACKOFF.seconds_after(early_exits - 1)


@dataclass
class Child:
    name: str
    command: list[str]
    record: Path
    process: subprocess.Popen[bytes] | None = None
    starts_at: float = 0
    early_exits: int = 0

    def keep_running(self) -> None:
        if self.process and self.process.poll() is not None:
            self._schedule_restart(self.process.returncode)
        if not self.process and time.monotonic() >= self.starts_at:
            self._start()

    def _schedule_restart(self, status: int) -> None:
        self.kill()
        now = time.monotonic()
        self.early_exits = self.early_exits + 1 if now - self.starts_at < STEADY_SECONDS else 0
        pause = pause_after(self.early_exits)
        self.starts_at = now + pause
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        say(f"{self.name} {how}; starting it again{f' in {pause} s' if pause else ''}.")

    def _start(self) -> None:
        supervisor = os.getpid()

        def prepare() -> None:
            die_with_parent(supervisor)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            # A full disk must not keep the control plane from starting.
            with suppress(OSError):
                record_this_process(self.record)

        self.starts_at = time.monotonic()
        try:
            # In a session of its own, so that Ctrl-C reaches only the supervisor, which stops it in order.
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                cwd=self.record.parent,
                start_new_session=True,
                preexec_fn=prepare,
            )
        except OSError as error:
            say(f"{self.name} could not be started: {error}")
            self._schedule_restart(127)

    def kill(self) -> None:
        """Kills the child and what it forked. Members and jobs have their own sessions and survive."""
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None


def stop(children: list[Child]) -> None:
    """Stops the children, by force after a grace period. An interrupted step is repeated later."""
    processes = [child.process for child in children if child.process]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
    for child in children:
        child.kill()


def why_unhealthy(config: SupervisorConfig) -> str | None:
    try:
        with closing(http.client.HTTPConnection(config.host, config.port, timeout=2)) as connection:
            connection.request("GET", "/healthz", headers={"Host": "localhost"})
            response = connection.getresponse()
            body = response.read(200).decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        return f"the web server does not answer ({error})"
    return None if response.status == 200 else f"/healthz answers {response.status} {body}"


def supervise(config: SupervisorConfig) -> None:
    stop_signals = {signal.SIGINT, signal.SIGTERM}
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stop_signals.add(signal.SIGHUP)
    awaited = {*stop_signals, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    children = [
        Child(name, command, record_of(Path(config.records), name))
        for name, command in config.children.items()
    ]
    # Gunicorn would report as soon as it alone is ready.
    systemd = os.environ.pop("NOTIFY_SOCKET", "")
    ready, complain_at = not config.port, time.monotonic() + PATIENCE_SECONDS
    while True:
        for child in children:
            child.keep_running()
        if not ready:
            problem = why_unhealthy(config)
            if ready := not problem:
                say(config.ready_message)
            elif time.monotonic() > complain_at:
                say(f"Still starting: {problem}.")
                complain_at += PATIENCE_SECONDS
        if ready and systemd:
            notify_systemd(systemd)
            systemd = ""
        received = signal.sigtimedwait(awaited, 1 if ready else 0.2)
        if received and received.si_signo in stop_signals:
            break
    stop(children[1:])
    stop(children[:1])
    what = "control plane" if config.port else "agent"
    say(f"The {what} has stopped. Databases keep running; `changeover down` stops them too.")


if __name__ == "__main__":
    supervise(SupervisorConfig(**json.loads(os.environ.pop(CONFIG_VARIABLE))))
