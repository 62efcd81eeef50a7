"""Each host installs and runs each series' newest official patch before the default or a series leads to it.

A build that fails, for a missing library or a wrong checksum, would otherwise fail every new database.
"""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import partial
from itertools import groupby

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from provisioning.catalogue import default_version, version_edits
from provisioning.domain.versions import Series
from provisioning.drivers import programs
from provisioning.engine import dispatch
from provisioning.models import Channel, Host, Source, Version
from provisioning.models.catalogue import BuildTrial, ReleaseFeed
from provisioning.runtime import hosts, members, placement
from provisioning.runtime.fitness import Fitness

RETRY = timedelta(hours=6)


def wake_hosts() -> None:
    for host in placement.open_hosts().exclude(placement.ON_LOOPBACK):
        transaction.on_commit(partial(dispatch.send, "try_builds", host.queue))


def faults() -> list[str]:
    """Tells operators of each series but the default's whose newest stable patch a host cannot run."""
    rows = list(Version.objects.filter(channel=Channel.STABLE))
    newest = {Series.of(row.version): row for row in rows}
    followed = {Series.of(row.version) for row in rows if row.is_default}
    fitness = Fitness(newest.values())
    return [
        f"New databases that ask for {series} do not get {row}. {cause}"
        for series, row in newest.items()
        if series not in followed and (cause := fitness.why_unfit(row))
    ]


def advance() -> bool:
    """Starts or polls this host's next trial. Returns whether it should be called again soon."""
    if not (row := _next()):
        return False
    release = hosts.release_of(row.version)
    installation = programs.install(settings.HOME, release)
    if installation.error:
        _record(row, installation.error)
    elif installation.done:
        fault = programs.why_unrunnable(settings.HOME, row.version, **members.member_user().popen)
        _record(row, fault or "")
        if fault and not version_edits.deployments_using(row.version).exists():
            # The feed may have another tarball by the next trial.
            programs.uninstall(settings.HOME, release)
    return True


def _next() -> Version | None:
    """Returns a wanted version that this host has not tried, or else one whose failure is due again."""
    if not Host.objects.addressed().filter(pk=settings.HOST_ID, draining_since=None).exists():
        return None
    rows = list(Version.objects.filter(channel=Channel.STABLE).reverse())
    candidates = default_version.candidates()
    fitness = Fitness([*rows, *candidates])
    # The default's turn comes first, since most new databases get it.
    choices = [
        [row for row in rows if row.is_default],
        candidates,
        *(list(patches) for _, patches in groupby(rows, lambda row: Series.of(row.version))),
    ]
    wanted = [row for each in choices for row in _until_fit(each, fitness) if row.source == Source.OFFICIAL]
    trials = {row: fitness.trial(row, settings.HOST_ID) for row in wanted}
    untried = (row for row, trial in trials.items() if not trial and not fitness.why_unfit(row))
    due = (row for row, trial in trials.items() if trial and trial.fault and _is_due(trial))
    return next(untried, None) or next(due, None)


def _until_fit(best_first: Iterable[Version], fitness: Fitness) -> Iterator[Version]:
    """Yields versions up to the first that no host is known to fail. Nothing leads to those after it."""
    for row in best_first:
        yield row
        if not fitness.why_unfit(row):
            return


def _is_due(failed: BuildTrial) -> bool:
    # So an operator who has fixed the cause can press "Check for new releases".
    read_at = ReleaseFeed.load().read_at
    return failed.tried_at < timezone.now() - RETRY or bool(read_at and failed.tried_at < read_at)


@transaction.atomic
def _record(row: Version, fault: str) -> None:
    version_edits.lock()
    host = Host.objects.filter(pk=settings.HOST_ID).first()
    if not (host and Version.objects.filter(pk=row.pk, source=Source.OFFICIAL).exists()):
        return
    if fault and not BuildTrial.objects.filter(host=host, version=row, fault=fault).exists():
        record_event(row, "version.unusable", f"On {host}: {fault}", host=host.pk)
    BuildTrial.objects.update_or_create({"fault": fault, "tried_at": timezone.now()}, host=host, version=row)
    default_version.follow()
