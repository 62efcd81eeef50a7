"""Each host installs and runs a new official default ahead of the first database that needs it.

A build that fails, for a missing library or a wrong checksum, would otherwise fail every new database.
"""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from provisioning.catalogue import default_version, version_edits
from provisioning.drivers import programs
from provisioning.models import Channel, Host, Source, Version
from provisioning.models.catalogue import BuildTrial, ReleaseFeed
from provisioning.runtime import hosts, members

RETRY = timedelta(hours=6)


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
    """Returns an official default that this host has not tried, or else a failure that is due again."""
    if not Host.objects.addressed().filter(pk=settings.HOST_ID, draining_since=None).exists():
        return None
    trials = BuildTrial.objects.filter(host=settings.HOST_ID)
    default = Version.objects.get(is_default=True)
    if default.source == Source.OFFICIAL and not trials.filter(version=default).exists():
        return default
    failures = trials.filter(version__sort_key__gte=default.sort_key, version__channel=Channel.STABLE)
    if not (failed := failures.exclude(fault="").order_by("version__sort_key").last()):
        return None
    # So an operator who has fixed the cause can press "Check for new releases".
    read_at = ReleaseFeed.load().read_at
    is_due = failed.tried_at < timezone.now() - RETRY or (read_at and failed.tried_at < read_at)
    return failed.version if is_due else None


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
