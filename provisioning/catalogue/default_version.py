"""Keeps the default at the newest official patch of its series that the hosts have tried and can run."""

from django.db.models import QuerySet

from controlplane.accounts.events import record_event
from provisioning.domain.versions import Series
from provisioning.models import Channel, Host, Source, Version
from provisioning.runtime.fitness import Fitness


def follow() -> None:
    """Moves the default if it should. Call it with the catalogue locked."""
    if not (chosen := replacement()):
        return
    before = Version.objects.get(is_default=True)
    Version.objects.filter(pk=before.pk).update(is_default=False)
    Version.objects.filter(pk=chosen.pk).update(is_default=True)
    message = f"New databases now get MongoDB {chosen}, in place of {before}. {_why_unfit(before)}"
    record_event(chosen, "version.edited", message.strip())


def replacement() -> Version | None:
    """Returns the version that should become the default, if another should."""
    fitness = Fitness(rows := candidates())
    return next((row for row in rows if not fitness.why_unproven(row)), None)


def candidates() -> list[Version]:
    """Returns the versions that may replace the default once the hosts have passed them, best first."""
    default = Version.objects.filter(is_default=True, is_pinned=False).first()
    if not default or not Host.objects.addressed().exists():
        return []
    others = _newer_official(default)
    # Only a fault takes a default back. A host that has just joined has tried nothing.
    if _why_unfit(default):
        others = _eligible(default).filter(source__in=[Source.OFFICIAL, Source.CONDA_FORGE])
    return list(others.reverse())


def overrules_feed(row: Version) -> bool:
    """Whether an operator who makes this the default must mean this very build, and not just its series."""
    is_own_build = row.source in (Source.TARBALL, Source.FOLDER)
    return is_own_build or _newer_official(row).exists() or bool(_why_unfit(row))


def why_held_back() -> str:
    """Tells operators why the newest official patch of the default series is not the default, or ""."""
    default = Version.objects.filter(is_default=True).first()
    if not (default and (newest := _newer_official(default).last())):
        return ""
    if default.is_pinned:
        cause = f"An operator has pinned {default}."
    elif not Host.objects.addressed().exists():
        cause = "The default does not change automatically while every host listens only on 127.0.0.1."
    else:
        cause = Fitness([newest]).why_unproven(newest)
    return cause and f"New databases get {default}, not {newest}. {cause}"


def _why_unfit(row: Version) -> str:
    return Fitness([row]).why_unfit(row)


def _eligible(row: Version) -> QuerySet[Version]:
    series = f"{Series.of(row.version)}."
    return Version.objects.filter(version__startswith=series, channel=Channel.STABLE, warning="")


def _newer_official(row: Version) -> QuerySet[Version]:
    return _eligible(row).filter(source=Source.OFFICIAL, sort_key__gt=row.sort_key)
