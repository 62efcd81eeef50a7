"""The unfinished operations that read stored backups, from under which nothing may be removed."""

from collections.abc import Iterable

from django.db.models import Q, QuerySet

from provisioning.models import Backup, Database, Operation


def of(backup: Backup) -> list[Operation]:
    """Returns those that take or read the backup, or will."""
    return list(_reading([backup]))


def any_on(database: Database) -> bool:
    """Returns whether one is at work on the database, or on any of its backups."""
    backups = database.backups.good().only("operation")
    return database.operations.unfinished().exists() or _reading(backups).exists()


def _reading(backups: Iterable[Backup]) -> QuerySet[Operation]:
    takers = {str(backup.pk): str(backup.operation_id) for backup in backups}
    wanting = Q(params__backup__in=list(takers)) | Q(params__after__in=list(takers.values()))
    return Operation.objects.unfinished().filter(wanting | Q(pk__in=takers.values()))
