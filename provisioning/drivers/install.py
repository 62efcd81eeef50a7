"""Installs one release of MongoDB: from conda-forge, the release feed, a tarball or a folder."""

import hashlib
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import httpx

from controlplane import conda
from controlplane.home import Home
from controlplane.refusals import Refusal
from provisioning.domain.sizes import MEGABYTE
from provisioning.domain.versions import Series
from provisioning.drivers import tarballs
from provisioning.drivers.jobs import Job
from provisioning.drivers.programs import (
    InstallArgs,
    InstallProgress,
    Release,
    build_of,
    mongod_in,
    this_system,
)

DEADLINE_SECONDS = 25 * 60
MAX_TARBALL_MB = 1024
# conda-forge's builds of these have MongoDB's own collation library, so they can share a replica set with
# official ones. Its 6.0 and 7.0 have another, and abort on a collation that an official primary has made.
SAME_ICU = (Series(8, 0), Series(8, 3))

Report = Callable[[str], None]


def run(job: Job) -> None:
    deadline = threading.Timer(DEADLINE_SECONDS, _time_out, [job])
    deadline.daemon = True
    deadline.start()
    args = job.read_args(InstallArgs)
    try:
        install_now(Home(Path(args.home)), args.release, lambda doing: job.report(InstallProgress(doing)))
    except Refusal as refusal:
        _end(job, str(refusal))
    except Exception as error:
        traceback.print_exc()
        _end(job, f"{getattr(error, 'strerror', None) or error}.")
    else:
        _end(job)


def _end(job: Job, error: str = "") -> None:
    job.report(InstallProgress(error=error, ended_at=time.time()))


def _time_out(job: Job) -> None:
    _end(job, f"It did not finish within {DEADLINE_SECONDS // 60} minutes.")
    os._exit(1)


def install_now(home: Home, release: Release, report: Report) -> None:
    fill = {
        "conda-forge": _from_conda_forge,
        "official": _from_official,
        "tarball": _from_tarball,
        "folder": _from_folder,
    }
    build_of(home, release).install(partial(fill[release.source], home, release, report))


def _from_conda_forge(home: Home, release: Release, report: Report, target: Path) -> None:
    # A conda version cannot hold a hyphen: 8.0.0-rc1 is 8.0.0rc1.
    conda.install(f"mongodb=={release.version.replace('-', '')}", target, home.downloads, report)


def _from_official(home: Home, release: Release, report: Report, target: Path) -> None:
    if release.url:
        _from_tarball(home, release, report, target)
        return
    lack = f"MongoDB has no official build of it for this host's system, {this_system()}"
    way_out = "Choose another version, or ask an operator to move the members to a system that has one."
    if Series.of(release.version) not in SAME_ICU:
        raise Refusal("no_build", f"{lack}. {way_out}")
    try:
        _from_conda_forge(home, release, report, target)
    except Refusal as refusal:
        traceback.print_exc()
        raise Refusal("no_build", f"{lack}, and conda-forge did not supply one. {way_out}") from refusal


def _from_tarball(home: Home, release: Release, report: Report, target: Path) -> None:
    unpacked = target / "unpacked"
    with tempfile.TemporaryFile(dir=target) as tarball:
        if (digest := _download(release.url, tarball, report)) != release.sha256:
            raise Refusal(
                "wrong_checksum",
                f"The download's SHA-256 is {digest}, but the catalogue expects {release.sha256}.",
            )
        report("unpacking")
        tarball.seek(0)
        tarballs.unpack(tarball, unpacked)
    found = [*unpacked.glob("bin/mongod"), *unpacked.glob("*/bin/mongod")]
    if not found:
        raise Refusal("no_mongod", "The tarball holds no bin/mongod.")
    for entry in found[0].parent.parent.iterdir():
        entry.rename(target / entry.name)
    shutil.rmtree(unpacked)
    tarballs.require_links_inside(target)


def _download(url: str, into: IO[bytes], report: Report) -> str:
    """Downloads a file and returns its SHA-256. Errors omit the address, which customers must not see."""
    digest = hashlib.sha256()
    try:
        with httpx.stream(
            "GET", url, headers={"Accept-Encoding": "identity"}, timeout=30, follow_redirects=True
        ) as response:
            if response.status_code != httpx.codes.OK:
                raise Refusal("download_failed", f"The download was answered with {response.status_code}.")
            announced = int(response.headers.get("Content-Length", 0))
            # Raw, because some servers label a .tgz as gzip-encoded, and the checksum is of the file.
            for chunk in response.iter_raw(MEGABYTE):
                if max(announced, into.tell() + len(chunk)) > MAX_TARBALL_MB * MEGABYTE:
                    raise Refusal("too_large", f"The tarball is larger than {MAX_TARBALL_MB} MB.")
                into.write(chunk)
                digest.update(chunk)
                report(f"downloaded {into.tell() // MEGABYTE} MB")
    except httpx.HTTPError as error:
        raise Refusal("download_failed", f"The download failed: {error}.") from error
    return digest.hexdigest()


def _from_folder(home: Home, release: Release, report: Report, target: Path) -> None:
    """Copies the binaries, since the originals may be out of the members' reach, or be upgraded."""
    mongod = mongod_in(Path(release.folder))
    if not mongod:
        raise Refusal("no_mongod", "Its folder holds neither bin/mongod nor mongod on this host.")
    report("copying")
    binaries = mongod.resolve().parent
    (target / "bin").mkdir()
    shutil.copy(mongod, target / "bin")
    if (binaries / "mongos").is_file():
        shutil.copy(binaries / "mongos", target / "bin")
    if binaries.name == "bin":
        _copy_libraries(binaries.parent / "lib", target / "lib")


def _copy_libraries(source: Path, target: Path) -> None:
    """Copies only the shared libraries, since the folder can be /usr."""
    target.mkdir()
    for library in filter(Path.is_file, source.glob("*.so*")):
        is_alias = library.is_symlink() and len(library.readlink().parts) == 1
        shutil.copy(library, target, follow_symlinks=not is_alias)


if __name__ == "__main__":
    run(Job(Path(sys.argv[1])))
