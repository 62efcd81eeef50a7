"""Removing the backups and the oplog that a database's policy no longer keeps."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from provisioning.backups import locations, repositories
from provisioning.drivers import store
from provisioning.models import Backup, BackupState, Database, Host, Occasion, Operation, OplogSlice
from provisioning.models.operations import UNFINISHED

AT_A_TIME = 500
# A restored control plane does not know of a policy that was lengthened since. Its owner gets time to say so.
REST_AFTER_RESTORE = timedelta(days=7)


def operations_reading(backup: Backup) -> list[Operation]:
    """Returns the unfinished operations that read the backup, or will."""
    wanting = Q(params__backup=str(backup.pk)) | Q(params__after=str(backup.operation_id))
    return list(Operation.objects.unfinished().filter(wanting | Q(pk=backup.operation_id)))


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
            if same.exists() and not operations_reading(backup):
                same.discard()
    _remove_discarded()
    return None if is_resting else _prune_oplog()


def _remove_discarded() -> None:
    discarded = Backup.objects.filter(state=BackupState.DISCARDED).exclude(operation__state__in=UNFINISHED)
    repositories.remove(list(locations.removable_here(discarded).defer("collections")[:AT_A_TIME]))


def _prune_oplog() -> None:
    earlier = Backup.objects.good().filter(database=OuterRef("database"), position__lte=OuterRef("last"))
    unneeded = OplogSlice.objects.filter(~Exists(earlier)).values_list("pk", "name")
    while names := dict(unneeded.all()[:AT_A_TIME]):
        list(store.in_order(store.remove, names.values()))
        OplogSlice.objects.filter(pk__in=names).delete()
