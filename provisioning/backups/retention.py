"""Removing the backups and the oplog that a database's policy no longer keeps."""

from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from provisioning.backups import locations, readers, repositories, turns
from provisioning.drivers import store
from provisioning.models import (
    Backup,
    BackupPolicy,
    BackupState,
    Database,
    Host,
    Occasion,
    OplogSlice,
)
from provisioning.models.operations import UNFINISHED

AT_A_TIME = 500
# A restored control plane does not know of a policy that was lengthened since. Its owner gets time to say so.
REST_AFTER_RESTORE = timedelta(days=7)


def set_expiry(database: Database) -> None:
    """Sets each backup's `kept_until`, counted from the next backup, since it covers the time until then."""
    days, superseded_at = timedelta(days=database.backup_policy.keep_days), database.deleted_at
    fixed = (Occasion.BEFORE_DELETE, Occasion.BEFORE_SWITCH)
    backups = list(database.backups.good().exclude(occasion__in=fixed).defer("collections"))
    for backup in backups:
        backup.kept_until = superseded_at and superseded_at + days
        superseded_at = superseded_at if backup.is_damaged else backup.created_at
    Backup.objects.bulk_update(backups, ["kept_until"], batch_size=AT_A_TIME)


def prune() -> None:
    if settings.IS_AGENT:
        return _remove_discarded()
    unfinished = Backup.objects.filter(state=BackupState.TAKING).exclude(operation__state__in=UNFINISHED)
    is_resting = Host.objects.filter(restored_at__gt=timezone.now() - REST_AFTER_RESTORE).exists()
    expired = Backup.objects.good().filter(kept_until__lt=timezone.now())
    for backup in [*unfinished, *expired[: 0 if is_resting else AT_A_TIME]]:
        with transaction.atomic():
            # A request for a restore locks this row too.
            same = Backup.objects.select_for_update(no_key=True).filter(
                pk=backup.pk, kept_until=backup.kept_until
            )
            if same.exists() and not readers.of(backup):
                same.discard()
    # Any other is seen to once an hour: an agent may have removed its backup.
    ids = {*Backup.objects.filter(state=BackupState.DISCARDED).values_list("database", flat=True)}
    _remove_discarded()
    for database in () if is_resting else {*ids, *turns.due("prune", BackupPolicy.objects.all())}:
        _prune_oplog(database)
    return None


def _remove_discarded() -> None:
    discarded = Backup.objects.filter(state=BackupState.DISCARDED).exclude(operation__state__in=UNFINISHED)
    repositories.remove(list(locations.removable_here(discarded).defer("collections")[:AT_A_TIME]))


def _prune_oplog(database: UUID) -> None:
    earlier = Backup.objects.good().filter(database=database, position__lte=OuterRef("last"))
    unneeded = OplogSlice.objects.filter(~Exists(earlier), database=database).values_list("pk", "name")
    while names := dict(unneeded.all()[:AT_A_TIME]):
        list(store.in_order(store.remove, names.values()))
        OplogSlice.objects.filter(pk__in=names).delete()
