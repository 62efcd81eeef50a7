"""Makes the rows of backups and oplog slices match the store, which is newer than any restored SQL."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from controlplane.refusals import Refusal
from provisioning.backups import descriptions, locations, policies
from provisioning.domain.text import counted, some
from provisioning.drivers import oplog, store
from provisioning.models import (
    Backup,
    BackupPolicy,
    BackupState,
    Database,
    Operation,
    OperationKind,
    OperationState,
    OplogSlice,
)

SLICE = re.compile(r"(\d+)-(\d+)\.bson\.zst(\.age)?")
AT_A_TIME = 500
MOST_NAMED = 5


@dataclass
class Tally:
    backups: int = 0
    slices: int = 0
    gone: int = 0
    # The folders of backups whose description cannot be read.
    unreadable: list[str] = field(default_factory=list)


def relist_all() -> list[str]:
    """Relists every database, and returns notes for the operator."""
    folders, tally = set(filter(_is_uuid, store.names_in("", folders=True))), Tally()
    known = {str(pk) for pk in Database.objects.values_list("pk", flat=True)}
    listed = {str(pk) for pk in Backup.objects.good().values_list("database", flat=True)}
    if listed and not folders & known:
        # A mistyped bucket lacks every object, which says nothing about the backups.
        return [f"No backup of any database is in {locations.place()}. Check CHANGEOVER_BACKUP_BUCKET."]
    for pk in sorted((folders | listed) & known):
        relist(Database.objects.select_related("deployment").get(pk=pk), tally)
    notes = []
    if tally.backups or tally.slices:
        found = f"{counted(tally.backups, 'backup')} and {counted(tally.slices, 'slice')} of oplog"
        notes.append(f"Listed {found} that only the backup store had a record of.")
    if tally.gone:
        notes.append(f"No longer listed, since the backup store lacks them: {counted(tally.gone, 'backup')}.")
    if tally.unreadable:
        notes.append(
            f"Not listed, since the backup key does not decrypt them: {some(tally.unreadable, MOST_NAMED)}."
        )
    if strangers := sorted(folders - known):
        notes.append(
            f"Folders of databases that are not in the metadata database: {some(strangers, MOST_NAMED)}."
        )
    return notes


def _is_uuid(name: str) -> bool:
    with suppress(ValueError):
        return str(UUID(name)) == name
    return False


def relist(database: Database, tally: Tally | None = None) -> None:
    """Adds the rows that the store has objects for. With a `tally`, also drops those that it has none for."""
    counts, folder = tally or Tally(), f"{database.pk}/backups"
    # The rows first, or one that an agent adds meanwhile would seem to lack its object.
    known = set(database.oplog_slices.values_list("name", flat=True))
    listed = {str(pk) for pk in database.backups.good().values_list("pk", flat=True)}
    ids = set(filter(_is_uuid, store.names_in(folder, folders=True)))
    new_ids = ids - {str(pk) for pk in database.backups.values_list("pk", flat=True)}
    backups = list(filter(None, (_described(f"{folder}/{pk}", counts) for pk in sorted(new_ids))))
    parts = ["", *store.names_in(f"{database.pk}/oplog", folders=True)]
    stored = {piece.name: piece for part in parts for piece in _stored_slices(database, part)}
    slices = [_with_checksum(piece) for name, piece in stored.items() if name not in known]
    with transaction.atomic():
        policies.lock_policy(database)
        if tally:
            tally.gone += _drop_gone(database, listed - ids, sorted(known - stored.keys()))
        # A cluster's parts count only once the whole has been described.
        for whole in (backup for backup in backups if not backup.part):
            _add(database, whole, [part for part in backups if part.whole == whole.pk])
            counts.backups += 1
        OplogSlice.objects.bulk_create(slices, AT_A_TIME, ignore_conflicts=True)
        counts.slices += len(slices)
        for part in parts:
            _link_chains(database, part)
        # The capture then goes on from the last slice.
        BackupPolicy.objects.filter(pk=database.pk).update(position=None)
        policies.replan(database)


def _described(folder: str, tally: Tally) -> Backup | None:
    """Returns the row of the backup in a folder, or None if it was never finished or cannot be read."""
    try:
        names = store.names_in(folder)
        if descriptions.NAME in names:
            return descriptions.read(folder)
        return _of_format_1(folder) if {"backup.json", store.SUMS} <= set(names) else None
    except (Refusal, ValueError, KeyError):
        tally.unreadable.append(folder)
        return None


def _of_format_1(folder: str) -> Backup:
    described = json.loads(store.read(f"{folder}/backup.json"))
    fields = (
        each for each in Backup._meta.concrete_fields if not each.is_relation and each.name in described
    )
    backup = Backup(
        pk=UUID(folder.rpartition("/")[2]), **{f.name: f.to_python(described[f.name]) for f in fields}
    )
    backup.sha256 = hashlib.sha256(store.read(f"{folder}/{store.SUMS}")).hexdigest()
    backup.occasion, backup.created_at = "scheduled", datetime.fromisoformat(described["consistent_at"])
    return backup


def _add(database: Database, backup: Backup, parts: list[Backup]) -> None:
    began_at = backup.created_at
    operation = Operation.objects.filter(pk=backup.operation_id).first() or Operation.objects.create(
        team_id=database.team_id,
        database=database,
        deployment_id=database.deployment_id,
        on_sandbox=database.is_sandbox,
        kind=OperationKind.BACKUP,
        title=f"Back up {database}",
        params={"occasion": backup.occasion},
        result={"backup": str(backup.pk)},
        state=OperationState.SUCCEEDED,
        reason="This backup was found in the backup store after a restore of the control plane.",
        due_at=None,
        started_at=began_at,
        finished_at=began_at,
    )
    for row in (backup, *parts):
        row.database, row.team_id, row.operation = database, database.team_id, operation
        row.state = BackupState.GOOD
        row.save(force_insert=True)
    # Saving has put the present time there.
    Backup.objects.filter(pk__in=[row.pk for row in (backup, *parts)]).update(created_at=began_at)
    Operation.objects.filter(pk=operation.pk, created_at__gt=began_at).update(created_at=began_at)


def _stored_slices(database: Database, part: str) -> Iterator[OplogSlice]:
    """Yields rows made from the slices' names, without those whose entries a merged one holds too."""
    folder, reached = f"{database.pk}/oplog/{part}".rstrip("/"), 0
    sizes = store.sizes_in(folder)
    spans = ((int(match[1]), int(match[2]), match[0]) for match in map(SLICE.fullmatch, sizes) if match)
    for after, last, file in sorted(spans, key=lambda span: (span[0], -span[1])):
        if last > reached:
            reached = last
            # The start of the last entry's second.
            last_at = oplog.timestamp_of(last).as_datetime()
            place = {"part": part, "after": after, "last": last, "last_at": last_at, "chain": after}
            yield OplogSlice(database=database, name=f"{folder}/{file}", stored_bytes=sizes[file], **place)


def _with_checksum(piece: OplogSlice) -> OplogSlice:
    """An encrypted slice needs none, so only those of format 1 are read."""
    if not piece.name.endswith(store.ENCRYPTED):
        piece.sha256 = hashlib.sha256(store.read(piece.name)).hexdigest()
    return piece


def _drop_gone(database: Database, gone_backups: set[str], gone_slices: list[str]) -> int:
    for first in range(0, len(gone_slices), AT_A_TIME):
        database.oplog_slices.filter(name__in=gone_slices[first : first + AT_A_TIME]).delete()
    backups = database.backups.filter(pk__in=gone_backups)
    gone = list(
        backups.exclude(pk__in=locations.on_agents(backups).values("pk")).values_list("pk", flat=True)
    )
    Backup.objects.filter(Q(pk__in=gone) | Q(whole__in=gone)).delete()
    return len(gone)


def _link_chains(database: Database, part: str) -> None:
    """Gives the slices of each run without a gap one `chain`."""
    slices = database.oplog_slices.filter(part=part)
    runs: list[list[int]] = []
    for after, last, chain in slices.order_by("last").values_list("after", "last", "chain"):
        if runs and after <= runs[-1][2]:
            runs[-1][2] = last
        else:
            # The first keeps its name, which is where it began before its oldest slices were pruned.
            runs.append([after if runs else min(chain, after), last, last])
    for chain, first, last in runs:
        slices.filter(last__range=(first, last)).exclude(chain=chain).update(chain=chain)
