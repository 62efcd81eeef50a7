"""Keeps the default at the newest official patch of its series that every host can run."""

from functools import partial

from django.db import transaction
from django.db.models import QuerySet

from controlplane.accounts.events import record_event
from provisioning.domain.text import some
from provisioning.domain.versions import Series
from provisioning.engine import dispatch
from provisioning.models import Channel, Host, Source, Version
from provisioning.models.catalogue import BuildTrial, FeedRelease
from provisioning.runtime import placement

MOST_NAMED = 3


def follow() -> None:
    """Moves the default if it should. Call it with the catalogue locked."""
    if not (chosen := replacement()):
        return
    before = Version.objects.get(is_default=True)
    Version.objects.filter(pk=before.pk).update(is_default=False)
    Version.objects.filter(pk=chosen.pk).update(is_default=True)
    message = f"New databases now get MongoDB {chosen}, in place of {before}. {why_unfit(before)}"
    record_event(chosen, "version.edited", message.strip())
    for host in placement.open_hosts():
        transaction.on_commit(partial(dispatch.send, "try_builds", host.queue))


def replacement() -> Version | None:
    """Returns the version that should become the default, if another should."""
    default = Version.objects.filter(is_default=True, is_pinned=False).first()
    if not default or not Host.objects.addressed().exists():
        return None
    others = _newer_official(default)
    if why_unfit(default):
        others = _eligible(default).filter(source__in=[Source.OFFICIAL, Source.CONDA_FORGE])
    return next((row for row in others.reverse() if not why_unfit(row)), None)


def overrules_feed(row: Version) -> bool:
    """Whether an operator who makes this the default must mean this very build, and not just its series."""
    is_own_build = row.source in (Source.TARBALL, Source.FOLDER)
    return is_own_build or _newer_official(row).exists() or bool(why_unfit(row))


def why_held_back() -> str:
    """Tells operators why the newest official patch of the default series is not the default, or ""."""
    default = Version.objects.filter(is_default=True).first()
    if not (default and (newest := _newer_official(default).last())):
        return ""
    if default.is_pinned:
        cause = f"An operator has pinned {default}."
    elif not Host.objects.addressed().exists():
        cause = "The default moves by itself only once a host has an address."
    else:
        cause = why_unfit(newest)
    return cause and f"New databases get {default}, not {newest}. {cause}"


def why_unfit(row: Version) -> str:
    """Returns why a host that takes new databases cannot run an official version, or ""."""
    if row.source != Source.OFFICIAL:
        return ""
    # A silent host still counts, or the default would move back and forth with it.
    hosts = Host.objects.filter(draining_since=None).order_by("name")
    hosts = hosts.addressed() or hosts
    builds = FeedRelease.builds_of(row.version)
    if lacking := [f"{host} ({host.system or 'unknown'})" for host in hosts if host.system not in builds]:
        return f"The release feed has no build of {row} for {some(lacking, MOST_NAMED)}."
    failed = (
        BuildTrial.objects.filter(version__version=row.version, host__in=list(hosts))
        .exclude(fault="")
        .first()
    )
    return f"On {failed.host}: {failed.fault}" if failed else ""


def _eligible(row: Version) -> QuerySet[Version]:
    series = f"{Series.of(row.version)}."
    return Version.objects.filter(version__startswith=series, channel=Channel.STABLE, warning="")


def _newer_official(row: Version) -> QuerySet[Version]:
    return _eligible(row).filter(source=Source.OFFICIAL, sort_key__gt=row.sort_key)
