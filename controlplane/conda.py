"""Packages from conda-forge, with no conda installed."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import rattler

from controlplane.builds import Build
from controlplane.home import Home
from controlplane.refusals import Refusal

REQUEST_SECONDS = 900


def redis_build(home: Home) -> Build:
    return Build(home, "redis", "redis-server>=7,<9")


def install_build(build: Build, say: Callable[[str], None]) -> None:
    """Installs a build whose origin is a conda match spec."""
    build.install(lambda prefix: install(build.origin, prefix, build.home.downloads, say))


def install(spec: str, prefix: Path, cache: Path, say: Callable[[str], None]) -> None:
    try:
        asyncio.run(_install(spec, prefix, cache, say))
    # Rattler's errors share no base class.
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise Refusal("install_failed", f"conda-forge did not supply {spec}: {cause}.") from error


async def _install(spec: str, prefix: Path, cache: Path, say: Callable[[str], None]) -> None:
    client = rattler.Client([rattler.networking.RetryMiddleware(3)], timeout=REQUEST_SECONDS)
    say("reading the package index")
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    progress = _Progress(records, say)  # type: ignore[abstract]  # The methods left out do nothing.
    await rattler.install(records, prefix, cache_dir=cache / "packages", client=client, reporter=progress)


class _Progress(rattler.InstallerReporter):
    def __init__(self, records: list[rattler.RepoDataRecord], say: Callable[[str], None]) -> None:
        self.total = len(records)
        self.megabytes = sum(record.size or 0 for record in records) // 2**20
        self.fetched = 0
        self.say = say

    def on_transaction_start(self, total_operations: int) -> None:
        self.say(f"fetching {self.total} packages, {self.megabytes} MB")

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self.fetched += 1
        self.say(f"fetched {self.fetched} of {self.total} packages")
