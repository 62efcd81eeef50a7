"""MongoDB's binaries on this host."""

import platform
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from msgspec import Struct

from controlplane.builds import Build
from controlplane.home import Home
from provisioning.domain import systems
from provisioning.drivers.jobs import Job

MAX_STARTS = 3
# A failure that nobody came for belongs to an attempt that has been given up.
FAILURE_KEPT_SECONDS = 30
ANSWER_SECONDS = 20


@dataclass(frozen=True)
class Release:
    """A version and its source. An official one has this host's `url` and `sha256`, if there is a build."""

    version: str
    source: str = "conda-forge"
    url: str = ""
    sha256: str = ""
    folder: str = ""


class InstallArgs(Struct):
    home: str
    release: Release
    starts: int


class InstallProgress(Struct, omit_defaults=True):
    doing: str = "starting"
    error: str = ""
    ended_at: float = 0


@dataclass(frozen=True)
class Installation:
    done: bool = False
    progress: str = ""
    error: str = ""


def mongod_path(home: Home, version: str, routes: bool = False) -> Path:
    return home.programs / f"mongodb-{version}" / "bin" / ("mongos" if routes else "mongod")


def mongod_in(folder: Path) -> Path | None:
    return next(filter(Path.is_file, [folder / "bin" / "mongod", folder / "mongod"]), None)


def build_of(home: Home, release: Release) -> Build:
    # An installed official build stays so when the host's system is upgraded to one that has no build.
    origin = "" if release.source == "official" else f"{release.sha256}{release.folder}"
    return Build(home, f"mongodb-{release.version}", f"{release.source} {origin}")


def this_system() -> str:
    try:
        os_release = platform.freedesktop_os_release()
    except OSError:
        os_release = {}
    return systems.of_host(os_release, platform.machine())


def job_of(home: Home, release: Release) -> Job:
    return Job(home.jobs / f"install-{build_of(home, release).folder.name}")


def is_installed(home: Home, release: Release) -> bool:
    return build_of(home, release).is_installed


def install(home: Home, release: Release) -> Installation:
    """Starts or polls the installer. An error is returned once; the next call starts afresh."""
    job = job_of(home, release)
    with FileLock(home.run / f"{job.folder.name}.lock", timeout=30):
        running = job.process
        if is_installed(home, release):
            job.discard()
            return Installation(done=True, progress=f"MongoDB {release.version} is installed.")
        if not running and (cause := _start_unless_failed(job, home, release)):
            job.discard()
            return Installation(error=f"MongoDB {release.version} could not be installed. {cause}")
        doing = job.read_progress(InstallProgress).doing
        return Installation(progress=f"Installing MongoDB {release.version}: {doing}.")


def uninstall(home: Home, release: Release) -> None:
    """Removes a release's binaries. No member may be running them."""
    job = job_of(home, release)
    with FileLock(home.run / f"{job.folder.name}.lock", timeout=30):
        job.discard()
        build_of(home, release).remove()


def _start_unless_failed(job: Job, home: Home, release: Release) -> str | None:
    """Starts the installer, or returns why it has failed."""
    report = job.read_progress(InstallProgress)
    if report.ended_at:
        if report.error and time.time() - report.ended_at < FAILURE_KEPT_SECONDS:
            return report.error
        job.discard()
    starts = job.read_args(InstallArgs).starts if job.has_args else 0
    if starts >= MAX_STARTS:
        return f"The installer was killed {starts} times. The host may be short of memory."
    job.start("provisioning.drivers.install", InstallArgs(str(home.root), release, starts + 1))
    return None


def why_unrunnable(home: Home, version: str, needs_router: bool = False, **popen: Any) -> str | None:
    """Returns why the binaries do not run, if so. `popen` names the user that members run as."""
    if (fault := _version_check_error(mongod_path(home, version), version, popen)) or not needs_router:
        return fault
    if not (router := mongod_path(home, version, routes=True)).is_file():
        return f"This build of MongoDB {version} has no mongos, which a sharded cluster needs."
    return _version_check_error(router, version, popen)


def _version_check_error(program: Path, version: str, popen: dict[str, Any]) -> str | None:
    popen = {"cwd": "/", "stdin": subprocess.DEVNULL, **popen}
    try:
        answer = subprocess.run(
            [str(program), "--version"],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=ANSWER_SECONDS,
            **popen,
        )
    except subprocess.TimeoutExpired:
        return f"MongoDB {version} did not answer `{program.name} --version` within {ANSWER_SECONDS} seconds."
    except OSError as error:
        return f"MongoDB {version} cannot be started on this host: {error.strerror}."
    if answer.returncode:
        return f"MongoDB {version} does not run on this host: {_how_it_ended(answer)}."
    found = re.search(r"^(?:db|mongos) version v(\S+)", answer.stdout, re.MULTILINE)
    if not found or found[1] != version:
        actual = f"is version {found[1]}" if found else "does not say its version"
        return f"The binary installed as MongoDB {version} {actual}."
    return None


def _how_it_ended(answer: subprocess.CompletedProcess[str]) -> str:
    if answer.returncode == -signal.SIGILL:
        return "the processor lacks instructions that it needs (AVX on x86-64, ARMv8.2-A on Arm)"
    last_line = (answer.stderr.strip() or answer.stdout.strip()).rpartition("\n")[2]
    return last_line[:300].rstrip(".") or f"it ended with status {answer.returncode}"
