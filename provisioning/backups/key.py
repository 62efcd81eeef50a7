"""Gives every host the backup key. SQL carries it between them, and jobs read it from a file."""

from django.conf import settings

from controlplane import backup_key
from provisioning.models import BackupKey


def ensure() -> str:
    """Returns the key, once SQL and this home both have it. The first call makes it."""
    home = settings.HOME
    own = backup_key.read(home)
    first = {"secret": lambda: own if backup_key.is_valid(own) else backup_key.generate()}
    key = BackupKey.objects.get_or_create(pk=1, defaults=first)[0].secret
    backup_key.keep(home, key)
    return key
