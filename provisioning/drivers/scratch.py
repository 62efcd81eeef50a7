"""A server that a job starts on restored files, and that no customer can reach."""

import errno
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from controlplane.refusals import Refusal
from provisioning.domain.options import ENGINE_CONFIG
from provisioning.domain.spec import Spec
from provisioning.drivers import server_log, trial
from provisioning.drivers.connections import Endpoint, listens
from provisioning.drivers.mongod import Launch, Mongod, free_port

# Replaying a day of heavy writes takes hours, and says little meanwhile.
PATIENCE_SECONDS = 24 * 3600
EXITING = 23138
# Nothing may change the data behind the job's back.
QUIET = {"ttlMonitorEnabled": False, "disableLogicalSessionCacheRefresh": True}
# Each start reads the last journal file to its end, and new members get copies of them all.
SMALL_JOURNAL = {ENGINE_CONFIG: "log=(file_max=10MB,prealloc=false)"}
# What the host lacks says nothing about the files.
HOST_FAULTS = (
    "out of memory",
    *map(os.strerror, (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EADDRINUSE)),
)


class FilesRefused(OSError):
    """The scratch server did not start on the files.

    Once, it can be the host; every time, it is the files.
    """

    code = "files_refused"


@contextmanager
def running(server: Mongod, launch: Launch, **parameters: Any) -> Iterator[Endpoint]:
    """Run a scratch server for the block. Afterwards it has shut down cleanly, with everything on disk."""
    with disposable(server, replace(launch, address=free_port("127.0.0.1")), **parameters) as endpoint:
        yield endpoint
        _shut_down(server)


@contextmanager
def disposable(server: Mongod, launch: Launch, **parameters: Any) -> Iterator[Endpoint]:
    """Run a scratch server at the launch's address for the block, and then kill it."""
    options = {name: value for name, value in launch.spec.options.items() if name.startswith("storage.")}
    options = (
        SMALL_JOURNAL
        | options
        | {f"setParameter.{name}": value for name, value in (QUIET | parameters).items()}
    )
    try:
        with server.lock():
            server.start(replace(launch, spec=Spec(launch.spec.version, options)))
        _await_start(server, launch.address)
        yield launch.endpoint
    finally:
        trial.kill(server)


def _await_start(server: Mongod, address: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (listens(address) and _logged(server, server_log.LISTENING)):
        if not server.process:
            words = server.last_error()
            if not words:
                raise OSError("MongoDB was killed")
            if any(fault in words for fault in HOST_FAULTS):
                raise OSError(f"MongoDB could not run on this host: {words}")
            raise FilesRefused(f"MongoDB could not open the files: {words}")
        if time.monotonic() > deadline:
            raise Refusal("restore_too_slow", "MongoDB did not finish its recovery within a day.")
        time.sleep(0.03)


def _shut_down(server: Mongod) -> None:
    if process := server.process:
        process.send(signal.SIGTERM)
        process.ends_within(PATIENCE_SECONDS)
    if [entry["attr"]["exitCode"] for entry in _logged(server, EXITING)] != [0]:
        raise OSError(f"MongoDB did not shut down cleanly: {server.last_error() or 'it was killed'}")


def _logged(server: Mongod, log_id: int) -> list[dict[str, Any]]:
    lines = "\n".join(line for line in server.log_since_start().splitlines() if f'"id":{log_id},' in line)
    return list(server_log.entries(lines))
