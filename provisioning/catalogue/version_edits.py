"""Adding, editing and deleting versions in the catalogue, which only operators do."""

from dataclasses import asdict
from functools import partial
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.shortcuts import get_object_or_404

from controlplane.accounts.access import require_operator
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict, Refusal
from controlplane.text import one_line
from provisioning.catalogue import default_version
from provisioning.catalogue.origins import with_origin
from provisioning.domain import versions
from provisioning.domain.text import counted
from provisioning.drivers.programs import Release, uninstall
from provisioning.models import Backup, Channel, Operation, OperationKind, OplogSlice, Version
from provisioning.models.catalogue import FeedRelease, Source
from provisioning.models.deployments import Deployment, DeploymentState, Member


def entry(typed: str) -> Version:
    return get_object_or_404(Version, version=versions.tidy(typed) or "")


def running() -> dict[str, int]:
    """Returns how many deployments run each version."""
    ready = Deployment.objects.filter(managed=True, state=DeploymentState.READY)
    return dict(ready.values_list("version").annotate(Count("pk")))


def deployments_using(version: str) -> QuerySet[Deployment]:
    """Returns the deployments that run the version, are changing to it, or can still roll back to it."""
    return (
        Deployment.objects.filter(managed=True)
        # One that could not be created never runs again, and must not keep a wrong checksum in place.
        .exclude(state__in=[DeploymentState.DELETED, DeploymentState.FAILED])
        .filter(
            Q(version=version)
            | Q(previous_version=version)
            | Q(pk__in=Member.objects.filter(wanted_version=version).values("deployment"))
            | Q(pk__in=Operation.objects.unfinished().filter(params__version=version).values("deployment"))
        )
    )


@transaction.atomic
def add_version(actor: User, version: str, **fields: Any) -> Version:
    _authorize_and_lock(actor)
    number = _new_number(version)
    channel = Channel.EXPERIMENTAL if versions.is_candidate(number) else Channel.STABLE
    row = Version(version=number, sort_key=versions.sort_key(number), channel=channel)
    _store(row, with_origin(Release(number), fields), fields)
    status = "the default" if row.is_default else row.channel
    record_event(
        row, "version.added", f"Added MongoDB {row} ({row.source}) to the catalogue, as {status}.", actor
    )
    return row


@transaction.atomic
def edit_version(actor: User, version: str, **fields: Any) -> Version:
    _authorize_and_lock(actor)
    before, row = entry(version), entry(version)
    old, was_overruling = _origin_of(row), _is_default_overruling()
    if (new := with_origin(old, fields)) != old:
        _uninstall_if_unused(old, "have its source changed")
        row.trials.all().delete()
    if row.is_default and fields.get("is_default") is False:
        raise Refusal("default_needed", "Make another version the default instead.", field="is_default")
    _store(row, new, fields)
    if was_overruling and not row.is_default:
        _release_needless_pin()
    if changes := _differences(before, row, source_changed=new != old):
        record_event(
            row, "version.edited", f"Changed MongoDB {row} in the catalogue: {'; '.join(changes)}.", actor
        )
    return row


@transaction.atomic
def delete_version(actor: User, version: str) -> None:
    _authorize_and_lock(actor)
    row = entry(version)
    if row.is_default:
        raise Conflict("default_needed", f"{row} is the default. Make another version the default first.")
    _uninstall_if_unused(_origin_of(row), "be deleted")
    if count := databases_needing(row.version):
        cause = (
            f"{row} cannot be deleted: it is needed for point-in-time restores of "
            f"{counted(count, 'database')}."
        )
        raise Conflict("version_in_use", f"{cause} Withdraw it to keep others from choosing it.")
    was_overruling = _is_default_overruling()
    row.delete()
    if was_overruling:
        _release_needless_pin()
    if row.source == Source.OFFICIAL:
        FeedRelease.objects.filter(pk=row.version).update(was_added=True)
    record_event(row, "version.deleted", f"Deleted MongoDB {row} from the catalogue.", actor)


def _authorize_and_lock(actor: User) -> None:
    require_operator(actor)
    lock()


def lock() -> None:
    """Makes edits take turns, so that two at once cannot leave the catalogue without a default."""
    list(Version.objects.select_for_update(no_key=True))


@transaction.atomic
def update_default() -> None:
    lock()
    default_version.follow()


def _is_default_overruling() -> bool:
    pinned = Version.objects.filter(is_pinned=True).first()
    return bool(pinned and default_version.overrules_feed(pinned))


def _release_needless_pin() -> None:
    """Unpins a default that was chosen to avoid a patch, once that is withdrawn: the next may fix it."""
    if not _is_default_overruling():
        Version.objects.filter(is_pinned=True).update(is_pinned=False)


def _origin_of(row: Version) -> Release:
    return Release(row.version, row.source, row.url, row.sha256, row.folder)


def _new_number(typed: str) -> str:
    number = versions.without_zeros(versions.tidy(typed) or "")
    if not versions.is_release(number):
        raise Refusal(
            "bad_version", "Give a full version number, such as 8.0.23 or 8.2.0-rc1.", field="version"
        )
    if versions.Series.of(number) < versions.OLDEST:
        raise Refusal("bad_version", f"Changeover runs MongoDB {versions.OLDEST} and later.", field="version")
    if Version.objects.filter(version=number).exists():
        raise Conflict("version_exists", f"{number} is in the catalogue already.", field="version")
    return number


def _uninstall_if_unused(release: Release, what: str) -> None:
    if count := deployments_using(release.version).count():
        raise Conflict(
            "version_in_use",
            f"{release.version} cannot {what}: {count} deployment{'s use' if count > 1 else ' uses'} it "
            "or can go back to it. Withdraw it to keep others from choosing it.",
        )
    if kept := Backup.objects.good().filter(version=release.version).count():
        cause = f"{release.version} cannot {what}: it is needed to restore {kept} of the backups."
        raise Conflict("version_in_use", f"{cause} Withdraw it to keep others from choosing it.")
    transaction.on_commit(partial(uninstall, settings.HOME, release), robust=True)


def _store(row: Version, release: Release, fields: dict[str, Any]) -> None:
    if release.source == Source.OFFICIAL and not FeedRelease.builds_of(row.version):
        cause = f"The release feed has listed no build of {row}."
        raise Refusal("not_in_feed", f"{cause} Check for new releases first.", field="source")
    was_default = row.is_default
    for name, value in asdict(release).items():
        setattr(row, name, value)
    row.channel = fields.get("channel") or row.channel
    row.warning = one_line(fields.get("warning", row.warning))
    row.is_default = fields.get("is_default", row.is_default)
    if row.is_default and not was_default:
        row.is_pinned = default_version.overrules_feed(row)
    row.is_pinned = fields.get("is_pinned", row.is_pinned)
    _require_consistent(row)
    if row.is_default:
        Version.objects.filter(is_default=True).update(is_default=False, is_pinned=False)
    row.save()


def _require_consistent(row: Version) -> None:
    if versions.is_candidate(row.version) and row.channel == Channel.STABLE:
        raise Refusal(
            "candidate_not_stable",
            f"{row} is a release candidate, so it cannot be in the stable channel.",
            field="channel",
        )
    if row.is_pinned and not row.is_default:
        raise Refusal("not_default", f"Only the default can be pinned, and {row} is not.", field="is_pinned")
    if row.is_default and (row.channel != Channel.STABLE or row.warning):
        raise Refusal(
            "unfit_default",
            f"The default must be stable and have no warning. Make a version other than {row} the default.",
            field="is_default",
        )


def _differences(before: Version, after: Version, *, source_changed: bool) -> list[str]:
    descriptions = {
        "now the default": after.is_default and not before.is_default,
        "pinned" if after.is_pinned else "not pinned": after.is_pinned != before.is_pinned,
        f"now {after.channel}": after.channel != before.channel,
        f'warning "{after.warning}"' if after.warning else "no warning": after.warning != before.warning,
        f"new source ({after.source})": source_changed,
    }
    return [change for change, happened in descriptions.items() if happened]


def databases_needing(version: str) -> int:
    """Counts the databases with captured oplog that this version may have written."""
    earlier = Backup.objects.good().filter(
        database=OuterRef("database"), position__isnull=False, created_at__lt=OuterRef("finished_at")
    )
    changes = Operation.objects.filter(
        Q(params__from=version) | Q(params__version=version),
        Exists(earlier),
        Exists(OplogSlice.objects.filter(database=OuterRef("database"))),
        kind=OperationKind.CHANGE_VERSION,
        steps__name="restart",
    )
    return changes.values("database").distinct().count()
