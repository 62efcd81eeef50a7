"""A trial start. Unlike --outputConfig, it also finds bad values, missing files and removed engines."""

import hashlib
import itertools
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pymongo.uri_parser_shared import parse_host

from controlplane.home import Home
from provisioning.drivers import server_log
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import Launch, Mongod, free_port
from provisioning.drivers.programs import mongod_path

TRIAL_SECONDS = 30
# Long enough for a dry run's trial to serve its change, and a campaign's first to serve the next few.
PASS_HOLDS_SECONDS = 600
PASSED_PREFIX = "passed-trial-"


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


def _record_of(home: Home, launch: Launch) -> Path:
    """Names a file for the binary and all that a trial tests, which other deployments may have too."""
    binary = mongod_path(home, launch.spec.version).stat()
    files = launch.tls_files
    facts = (
        (launch.spec.version, binary.st_ino, binary.st_ctime_ns, launch.options, launch.oplog_mb),
        (launch.spec.tls, files and (files.number, files.authorities), launch.is_shared),
        (bool(launch.replica_set), parse_host(launch.address)[0]),
    )
    return home.run / f"{PASSED_PREFIX}{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"


def _is_recent(record: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - record.stat().st_mtime < PASS_HOLDS_SECONDS
    return False


def has_passed_lately(home: Home, launch: Launch) -> bool:
    return _is_recent(_record_of(home, launch))


def record_pass(home: Home, launch: Launch) -> None:
    for old in itertools.filterfalse(_is_recent, home.run.glob(f"{PASSED_PREFIX}*")):
        old.unlink(missing_ok=True)
    _record_of(home, launch).touch()


def _await_verdict(scratch: Mongod, seconds: float) -> str | None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        # The exit code says nothing: one fatal option exits with 0.
        if not scratch.process:
            return scratch.last_error() or "it exited without an error message"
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
