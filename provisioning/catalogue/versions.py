"""Looks up the catalogue's version for what a user typed."""

from controlplane.refusals import Refusal
from controlplane.text import bare, one_line
from provisioning.domain import versions
from provisioning.drivers.programs import Release
from provisioning.models.catalogue import Channel, Version, selectable_versions
from provisioning.runtime import hosts
from provisioning.runtime.fitness import usable_stable_versions


def resolve(typed: str | None) -> Version:
    """Returns the typed version: the default if blank, and for a series its newest usable release."""
    if not typed or not bare(typed):
        return Version.objects.get(is_default=True)
    number = versions.tidy(typed)
    found = _matching(number) if number else None
    if not found:
        kind = "stable release of" if number and not versions.is_release(number) else "version"
        raise _refusal("unknown_version", f"The catalogue has no {kind} {number or one_line(typed)[:40]}.")
    if found.channel == Channel.WITHDRAWN:
        reason = found.warning.rstrip(".") or "an operator took it out of the catalogue"
        raise _refusal("version_withdrawn", f"{found} is withdrawn: {reason}.")
    return found


def release_of(version: str) -> Release:
    """Returns a version's release, even if it is withdrawn, since members may still run it."""
    try:
        return hosts.release_of(version)
    except Version.DoesNotExist:
        raise _refusal("unknown_version", f"The catalogue has no version {version}.") from None


def _matching(number: str) -> Version | None:
    if versions.is_release(number):
        return Version.objects.filter(version=number).first()
    stable = Version.objects.filter(version__startswith=f"{number}.", channel=Channel.STABLE)
    if usable := stable.filter(version__in=usable_stable_versions()).last():
        return usable
    if stable.exists():
        # The cause names hosts, which are not for customers to see.
        cause = f"No stable release of {number} runs on every host. An operator can see why under Versions."
        raise _refusal("version_unusable", cause)
    return None


def _refusal(code: str, cause: str) -> Refusal:
    choices = ", ".join(selectable_versions().values_list("version", flat=True))
    return Refusal(code, f"{cause} Choose from {choices}.", field="version")
