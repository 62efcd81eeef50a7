"""Which repository a backup goes into, and taking backups out of one. Each member has its own."""

import logging
from collections import defaultdict
from copy import copy
from uuid import uuid4

from django.conf import settings
from django.db.models import Sum
from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.backups import key
from provisioning.drivers import store
from provisioning.drivers.repository import Repository
from provisioning.models import Backup, BackupPolicy, BackupState
from provisioning.models.backups import BackupQuerySet

logger = logging.getLogger(__name__)


def assign(backup: Backup) -> None:
    """Gives a backup its member's last repository, or a new one. Call it under the policy's lock."""
    earlier = backup.database.backups.filter(member=backup.member, is_repository_closed=False)
    shared = earlier.exclude(repository="").exclude(state=BackupState.DISCARDED).first()
    folder = shared.repository if shared else f"{backup.database_id}/repositories/{uuid4()}"
    backup.repository, backup.is_repository_closed = folder, False
    backup.save(update_fields=["repository", "is_repository_closed"])


def release(backup: Backup) -> None:
    """Takes a failed try out of its repository. A discarded row stays, so that its data is removed."""
    remains = copy(backup)
    remains.pk, remains.whole, remains.state = uuid4(), None, BackupState.DISCARDED
    remains.save(force_insert=True)
    Backup.objects.filter(pk=backup.pk).update(repository="")


def close(backup: Backup) -> None:
    """Keeps later backups out of this one's repositories, since they would share the damaged data."""
    folders = {each.repository for each in (backup, *backup.parts)} - {""}
    backup.database.backups.filter(repository__in=folders).update(is_repository_closed=True)


def remove(discarded: list[Backup]) -> None:
    """Removes backups from the store, and then their rows. One whose repository is in use waits."""
    by_repository = defaultdict(list)
    for backup in discarded:
        by_repository[backup.repository].append(backup)
    for folder, backups in by_repository.items():
        try:
            # First, so that the store describes no backup that it lacks.
            for backup in backups:
                store.remove_folder(backup.folder)
            if not folder or _forget(folder, backups):
                Backup.objects.filter(pk__in=[backup.pk for backup in backups]).delete()
        except (OSError, Refusal) as error:
            logger.warning("Could not remove backups from %s: %s", folder or "the store", error)


def _forget(folder: str, backups: list[Backup]) -> bool:
    key.ensure()
    repository, ids = Repository(settings.HOME, folder), [str(backup.pk) for backup in backups]
    others = Backup.objects.filter(database=backups[0].database_id, repository=folder).exclude(pk__in=ids)
    # The store is asked too, since SQL can be older than it.
    if not others.exists() and {*repository.snapshots} <= {backup.sha256 for backup in backups}:
        store.remove_folder(folder)
        return True
    try:
        is_forgotten = repository.forget(ids)
    except Refusal as refusal:
        if refusal.code != store.DAMAGED:
            raise
        # restic prunes no damaged repository. It goes as a whole with its last backup.
        logger.error("%s", refusal)
        close(backups[0])
        # A new backup is taken, and the newest that is kept is tested.
        due = BackupPolicy.objects.filter(pk=backups[0].database_id)
        for field in ("next_backup_at", "next_drill_at"):
            due.filter(**{f"{field}__isnull": False}).update(**{field: timezone.now()})
        is_forgotten = True
    if is_forgotten and not others.exists() and not repository.snapshots:
        store.remove_folder(folder)
    elif is_forgotten:
        _recount(folder, others)
    return is_forgotten


def _recount(folder: str, kept: BackupQuerySet) -> None:
    """Counts the data that removed backups had added, and others still need, with the oldest that is kept."""
    if sizes := list(
        kept.filter(state=BackupState.GOOD).order_by("created_at").values_list("pk", "stored_bytes", "whole")
    ):
        (oldest, _, whole), *later = sizes
        rest = store.size_of(folder) - sum(size for _, size, _ in later)
        Backup.objects.filter(pk=oldest).update(stored_bytes=max(0, rest))
        if whole:
            Backup.objects.filter(pk=whole).update(
                **Backup.objects.filter(whole=whole).aggregate(stored_bytes=Sum("stored_bytes"))
            )
