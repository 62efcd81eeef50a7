"""The arguments for a replay of the captured oplog: its slices, and the versions that wrote them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from django.db.models import Q, QuerySet

from controlplane.refusals import Refusal
from provisioning.backups.jobs.types import Replay
from provisioning.backups.rules.replay import takes_large_entries
from provisioning.backups.rules.window import TICK
from provisioning.domain.route import route
from provisioning.domain.versions import Series, sort_key
from provisioning.models import Backup, Channel, Operation, OperationKind, OperationState, OplogSlice, Version
from provisioning.runtime.params import VersionChange


def replay_to(backup: Backup, until: datetime) -> Replay:
    slices, programs = _slices(backup, until), versions_for(backup, until)
    return Replay(
        until=until,
        slices=[(piece.name, piece.sha256, piece.last) for piece in slices],
        stored_bytes=sum(piece.stored_bytes for piece in slices),
        programs=programs,
        changes=[(at, then) for at, then in _completed_changes(backup, until) if then in programs],
        version=version_at(backup, until),
        options=backup.database.deployment.options,
    )


def _slices(backup: Backup, until: datetime) -> list[OplogSlice]:
    """Returns the slices after the backup, up to a gap or the first with an entry later than `until`."""
    slices, reached = [], backup.position or 0
    for piece in backup.database.oplog_slices.filter(last__gt=reached).order_by("last").iterator():
        if piece.after > reached:
            break
        slices.append(piece)
        reached = piece.last
        if piece.last_at > until:
            break
    return slices


def last_moment(backup: Backup, limit: datetime) -> datetime | None:
    """Returns the latest time, up to `limit`, that the captured oplog reaches from this backup."""
    if not (backup.position and backup.consistent_at and (slices := _slices(backup, limit))):
        return None
    moment = min(limit, slices[-1].last_at - TICK)
    return moment if moment > backup.consistent_at else None


def _changes_since(moment: datetime) -> QuerySet[Operation]:
    switches = Q(kind=OperationKind.RESTORE_IN_PLACE, params__has_key="from")
    changes = Operation.objects.filter(Q(kind=OperationKind.CHANGE_VERSION) | switches).exclude(
        finished_at__lte=moment
    )
    return changes.order_by("created_at")


def _version_changes(backup: Backup, until: datetime) -> Iterator[tuple[Operation, str]]:
    """Yields each version change that restarted a member before `until`, and the version it ended on."""
    database = backup.database
    changes = list(_changes_since(backup.created_at).filter(database=database))
    left = [*(VersionChange.of(change).from_version for change in changes[1:]), database.deployment.version]
    for change, version in zip(changes, left, strict=False):
        if change.steps.filter(name="restart", started_at__lte=until).exists():
            yield change, version


def _completed_changes(backup: Backup, until: datetime) -> Iterator[tuple[datetime, str]]:
    for change, version in _version_changes(backup, until):
        # One that failed may have left members on either version.
        is_unclear = (
            change.state == OperationState.FAILED and version == VersionChange.of(change).from_version
        )
        if change.finished_at and not is_unclear:
            yield change.finished_at, version


def versions_for(backup: Backup, until: datetime) -> list[str]:
    """Returns the MongoDB versions that a replay up to `until` may need.

    They are the oplog's possible writers, the final version, and substitutes that accept large entries.
    """
    versions, catalogue = {backup.version}, list(Version.objects.all())
    for change, left in _version_changes(backup, until):
        versions |= {
            left,
            *_versions_between(
                VersionChange.of(change).from_version, VersionChange.of(change).version, catalogue
            ),
        }
    # A restored control plane may have forgotten a change.
    versions |= {*_versions_between(backup.version, version_at(backup, until), catalogue)}
    for early in [version for version in versions if not takes_large_entries(version)]:
        series = [row.version for row in catalogue if Series.of(row.version) == Series.of(early)]
        able = [version for version in series if takes_large_entries(version)]
        # The oldest, since a newer row may name a build that nobody has tried.
        versions.add(min(able, key=sort_key, default=early))
    return sorted(versions & {row.version for row in catalogue})


def _versions_between(start: str, target: str, catalogue: list[Version]) -> list[str]:
    stable = [row for row in catalogue if row.channel == Channel.STABLE]
    # A version on the way may have been withdrawn since.
    for candidates in (stable, catalogue):
        with suppress(Refusal):
            hops = route(start, str(Series.of(start)), target, [row.version for row in candidates])
            return [hop.version for hop in hops]
    return [target]


def version_at(base: Backup, at: datetime) -> str:
    """Returns the version that the database ran at `at`. During a change, that is the starting version."""
    following = _changes_since(at).filter(database=base.database).first()
    version = VersionChange.of(following).from_version if following else base.database.deployment.version
    return version if Version.objects.filter(version=version).exists() else base.version
