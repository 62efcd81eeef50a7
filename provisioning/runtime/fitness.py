"""What is known of whether the hosts that take new databases can run official versions."""

from collections.abc import Iterable

from django.db.models import QuerySet

from controlplane.prepared import prepared
from provisioning.domain.lifecycle import Updates
from provisioning.domain.placement import LOOPBACK_PREFIX
from provisioning.domain.text import some
from provisioning.domain.versions import Series
from provisioning.models import Channel, Host, Source, Version
from provisioning.models.catalogue import BuildTrial, FeedRelease

MOST_NAMED = 3


class Fitness:
    """Answers for the given versions from three queries, or from none if no version is official."""

    def __init__(self, rows: Iterable[Version]) -> None:
        self._hosts: list[Host] = []
        self._releases: dict[str, FeedRelease] = {}
        self._trials: dict[tuple[str, str], BuildTrial] = {}
        if not (official := [row.version for row in rows if row.source == Source.OFFICIAL]):
            return
        hosts = Host.objects.filter(draining_since=None, written_off_at=None).order_by("name")
        self._hosts = [host for host in hosts if not host.address.startswith(LOOPBACK_PREFIX)] or list(hosts)
        self._releases = FeedRelease.objects.in_bulk(official)
        trials = BuildTrial.objects.filter(version__version__in=official).select_related("version")
        self._trials = {(trial.version.version, trial.host_id): trial for trial in trials}

    def trial(self, row: Version, host_id: str) -> BuildTrial | None:
        return self._trials.get((row.version, host_id))

    def why_unfit(self, row: Version) -> str:
        """Returns why a host is known not to run the version, or "".

        A silent host still counts, or the default would move back and forth with it.
        """
        if row.source != Source.OFFICIAL:
            return ""
        builds = self._releases[row.version].builds if row.version in self._releases else {}
        lacking = [
            f"{host} ({host.system or 'unknown'})" for host in self._hosts if host.system not in builds
        ]
        if lacking:
            return f"The release feed has no build of {row} for {some(lacking, MOST_NAMED)}."
        for host in self._hosts:
            if (trial := self.trial(row, host.pk)) and trial.fault:
                return f"On {host}: {trial.fault}"
        return ""

    def why_unproven(self, row: Version) -> str:
        """Returns why the version is unfit or still awaits a trial, or ""."""
        if (cause := self.why_unfit(row)) or row.source != Source.OFFICIAL:
            return cause
        untried = [host for host in self._hosts if not self.trial(row, host.pk)]
        if awaited := [host.name for host in untried if not host.is_away]:
            return f"This version has not been tested yet on {some(awaited, MOST_NAMED)}."
        return "No host has tested this version yet." if untried == self._hosts else ""


def usable_stable_versions() -> list[str]:
    """Returns the stable versions that Changeover may choose on a user's behalf, oldest first."""
    return usable_and_unfit()[0]


def usable_and_unfit() -> tuple[list[str], dict[str, str]]:
    """Returns the usable stable versions, and those that a host is known not to run, with the cause.

    An official build that awaits a trial is neither, unless it is the default or its series has none surer.
    """
    fitness = Fitness(rows := _stable_versions())
    unfit = {row.version: cause for row in rows if (cause := fitness.why_unfit(row))}
    fit = [row for row in rows if row.version not in unfit]
    sure = {row.version for row in fit if row.is_default or not fitness.why_unproven(row)}
    served = {Series.of(version) for version in sure}
    usable = [row.version for row in fit if row.version in sure or Series.of(row.version) not in served]
    return usable, unfit


@prepared()
def _stable_versions() -> QuerySet[Version]:
    return Version.objects.filter(channel=Channel.STABLE)


def updates() -> Updates:
    return Updates(usable_stable_versions())
