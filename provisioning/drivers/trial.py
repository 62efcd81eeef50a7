"""A trial start. Unlike --outputConfig, it also finds bad values, missing files and removed engines."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pymongo.uri_parser_shared import parse_host

from provisioning.drivers import server_log
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import Launch, Mongod, free_port

TRIAL_SECONDS = 30


def why_start_fails(
    scratch: Mongod,
    launch: Launch,
    seconds: float = TRIAL_SECONDS,
    if_started: Callable[[Endpoint], None] = lambda server: None,
) -> str | None:
    """Start `launch` on an empty folder and a spare port, remove it, and return why it failed or None."""
    launch = replace(launch, address=free_port(parse_host(launch.address)[0]))
    with scratch.lock(2 * TRIAL_SECONDS):
        discard(scratch)
        try:
            # `timeout` ends it even if this worker is killed.
            scratch.start(launch, wrapper=("timeout", "--signal=KILL", str(seconds + 5)))
            if not (fault := _await_verdict(scratch, seconds)):
                if_started(launch.endpoint)
            return fault
        finally:
            discard(scratch)


def _await_verdict(scratch: Mongod, seconds: float) -> str | None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        # The exit code says nothing: one fatal option exits with 0.
        if not scratch.process:
            return scratch.last_error() or "it ended without a word"
        if any(e.get("id") == server_log.LISTENING for e in server_log.entries(scratch.log_since_start())):
            return None
        time.sleep(0.03)
    return f"it did not start within {seconds:.0f} s"


def kill(scratch: Mongod) -> None:
    if process := scratch.process:
        with suppress(ProcessLookupError):
            os.killpg(os.getpgid(process.pid), signal.SIGKILL)
        process.ends_within(5)


def discard(scratch: Mongod) -> None:
    kill(scratch)
    # The killed server may create a last file while its folder is being removed.
    for _ in range(50):
        with suppress(OSError):
            return scratch.remove()
        time.sleep(0.02)
    return scratch.remove()
