"""The arguments for a replay of the captured oplog: its slices, and the versions that wrote them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from controlplane.refusals import Refusal
from provisioning.backups import parts
from provisioning.backups.jobs.types import Cut, Replay, Slice
from provisioning.backups.rules.cut import MARGIN
from provisioning.backups.rules.replay import takes_large_entries
from provisioning.backups.rules.window import TICK
from provisioning.domain.route import route
from provisioning.domain.versions import Series, sort_key
from provisioning.models import Backup, Channel, Operation, OperationKind, OperationState, OplogSlice, Version
from provisioning.runtime.params import VersionChange


def replay_to(backup: Backup, until: datetime) -> Replay:
    slices, programs = slices_after(backup, until), versions_for(backup, until)
    return Replay(
        until=until,
        slices=[*map(tuple, backup.oplog), *_named(slices)],
        stored_bytes=sum(piece.stored_bytes for piece in slices),
        programs=programs,
        changes=[(at, then) for at, then in _completed_changes(backup, until) if then in programs],
        version=version_at(backup, until),
        options=backup.database.deployment.options,
        cut=_cut(backup, until) if backup.part else None,
    )


def replay_to_whole(part: Backup) -> Replay:
    """Returns the replay that brings a cluster's part to the time of the whole backup."""
    whole = part.listed
    assert whole.position
    assert whole.consistent_at
    slices, programs = list(map(tuple, part.oplog)), versions_for(part, None)
    return Replay(
        whole.consistent_at, slices, 0, programs, [], part.version, part.options, Cut(whole.position)
    )


def _named(slices: list[OplogSlice]) -> list[Slice]:
    return [(piece.name, piece.sha256, piece.last) for piece in slices]


def _cut(own: Backup, until: datetime) -> Cut:
    whole = own.listed
    assert whole.position
    # A slice that was listed from the store knows only the second of its last entry.
    edges = [
        [piece for piece in slices_after(part, until) if piece.last_at + MARGIN > until]
        for part in whole.parts
    ]
    if not all(edges):
        raise Refusal(
            "outside_window", "The captured oplog of a shard ends before the time that was asked for."
        )
    return Cut(whole.position, [(slices[0].after, _named(slices)) for slices in edges], len(own.oplog))


def slices_after(backup: Backup, until: datetime) -> list[OplogSlice]:
    """Returns the slices after the backup, up to a gap or the first with an entry later than `until`."""
    slices, reached = [], backup.listed.position or 0
    own = backup.database.oplog_slices.filter(part=backup.part, last__gt=reached)
    for piece in own.order_by("last").iterator():
        if piece.after > reached:
            break
        slices.append(piece)
        reached = piece.last
        if piece.last_at - _margin(backup) > until:
            break
    return slices


def _margin(backup: Backup) -> timedelta:
    return MARGIN if backup.part else timedelta()


def last_moment(backup: Backup, limit: datetime) -> datetime | None:
    """Returns the latest time, up to `limit`, that the captured oplog reaches from this backup."""
    if not (backup.position and backup.consistent_at):
        return None
    joins = parts.joins_of(backup.database) if backup.has_parts else []
    moment = min([limit, *(at - MARGIN - TICK for at in joins if at > backup.consistent_at)])
    for each in backup.parts or [backup]:
        if not (slices := slices_after(each, moment)):
            return None
        moment = min(moment, slices[-1].last_at - _margin(each) - TICK)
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


def versions_for(backup: Backup, until: datetime | None) -> list[str]:
    """Returns the MongoDB versions that a replay up to `until`, or of a backup's own oplog, may need.

    They are the oplog's possible writers, the final version, and substitutes that accept large entries.
    """
    versions, catalogue = {backup.version}, list(Version.objects.all())
    for change, left in _version_changes(backup, until) if until else ():
        versions |= {
            left,
            *_versions_between(
                VersionChange.of(change).from_version, VersionChange.of(change).version, catalogue
            ),
        }
    if until:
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
