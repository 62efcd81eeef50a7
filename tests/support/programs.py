"""Programs that the product's own installer fetches once, for all test runs of one user."""

import os
import shutil
import subprocess
from pathlib import Path

from controlplane import conda
from controlplane.builds import Build
from controlplane.home import Home
from provisioning.drivers import dumps, repository
from provisioning.drivers.install import install_now
from provisioning.drivers.programs import Release, build_of, mongod_path

VERSIONS = ("6.0.12", "6.0.16", "7.0.34", "8.0.23", "8.3.7")
NODE_VERSION = "22.*"
CACHE = Home(Path(f"/var/tmp/changeover-test-programs-{os.geteuid()}"))


def quietly(_):
    pass


def shared_mongod(version):
    CACHE.create()
    install_now(CACHE, Release(version), quietly)
    return mongod_path(CACHE, version)


def old_mongod():
    """5.0.3, which is only ever a source."""
    return shared_package("mongodb", "==5.0.3") / "mongod"


def shared_redis():
    return _shared_binaries(conda.redis_build(CACHE)) / "redis-server"


def shared_tools():
    """The folder of mongodump and mongorestore."""
    return _shared_binaries(dumps.build_of(CACHE))


def shared_restic():
    return _shared_binaries(repository.build_of(CACHE)) / "restic"


def shared_package(name, version=""):
    """The bin folder of any other conda-forge package."""
    return _shared_binaries(Build(CACHE, name, f"{name} {version}".strip()))


def npm_install(source, folder):
    """Installs a Node application, as locked, in `folder`, and returns the program that runs it."""
    node = shared_package("nodejs", NODE_VERSION)
    shutil.copytree(source, folder)
    install = [node / "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    env = os.environ | {"PATH": f"{node}:{os.environ['PATH']}"}
    done = subprocess.run(install, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return node / "node"


def _shared_binaries(build):
    CACHE.create()
    conda.install_build(build, quietly)
    return build.link / "bin"


def link_programs(home_path, versions=VERSIONS, *, redis=True):
    """Makes the home count these versions, the dump tools, restic and Redis as installed."""
    home = Home(Path(home_path))
    home.create()
    for version in versions:
        shared_mongod(version)
        _link(build_of(home, Release(version)), build_of(CACHE, Release(version)))
    shared_tools()
    _link(dumps.build_of(home), dumps.build_of(CACHE))
    shared_restic()
    _link(repository.build_of(home), repository.build_of(CACHE))
    if redis:
        shared_redis()
        _link(conda.redis_build(home), conda.redis_build(CACHE))


def _link(build, shared):
    if not build.is_installed:
        build.folder.parent.mkdir(exist_ok=True)
        build.folder.parent.chmod(0o755)
        build.folder.symlink_to(shared.folder)
        build.link.symlink_to(build.folder)


if __name__ == "__main__":
    shared_redis()
    shared_tools()
    shared_restic()
    for number in VERSIONS:
        if not build_of(CACHE, Release(number)).is_installed:
            print(f"Installing MongoDB {number} for the tests", flush=True)
            shared_mongod(number)
