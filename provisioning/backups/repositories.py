"""Which repository a backup goes into, and taking backups out of one. Each member has its own."""

import logging
from collections import defaultdict
from uuid import uuid4

from django.conf import settings

from controlplane.refusals import Refusal
from provisioning.backups import key
from provisioning.drivers import store
from provisioning.drivers.repository import Repository
from provisioning.models import Backup, BackupState, Database
from provisioning.models.backups import BackupQuerySet

logger = logging.getLogger(__name__)


def for_next_backup(database: Database, member: str) -> str:
    """Returns the repository of the member's last backup, or a new one. Call it under the policy's lock."""
    earlier = database.backups.filter(member=member, is_repository_closed=False).exclude(repository="")
    shared = earlier.exclude(state=BackupState.DISCARDED).values_list("repository", flat=True).first()
    return shared or f"{database.pk}/repositories/{uuid4()}"


def close(backup: Backup) -> None:
    """Keeps later backups out of this one's repository, since they would share its damaged data."""
    backup.database.backups.filter(repository=backup.repository).update(is_repository_closed=True)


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
        close(backups[0])
        is_forgotten = True
    if is_forgotten and not others.exists() and not repository.snapshots:
        store.remove_folder(folder)
    elif is_forgotten:
        _recount(folder, others)
    return is_forgotten


def _recount(folder: str, kept: BackupQuerySet) -> None:
    """Counts the data that removed backups had added, and others still need, with the oldest that is kept."""
    if sizes := list(kept.good().order_by("created_at").values_list("pk", "stored_bytes")):
        (oldest, _), *later = sizes
        rest = store.size_of(folder) - sum(size for _, size in later)
        Backup.objects.filter(pk=oldest).update(stored_bytes=max(0, rest))
