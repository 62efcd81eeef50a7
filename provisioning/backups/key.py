"""Gives every host the backup key. SQL carries it between them, and jobs read it from a file."""

from django.conf import settings

from controlplane import backup_key
from controlplane.files import flush_to_disk, write_atomically
from provisioning.models import BackupKey


def ensure() -> str:
    """Returns the key, once SQL and this home both have it. The first call makes it."""
    home = settings.HOME
    own = backup_key.read(home)
    first = {"secret": lambda: own if backup_key.is_valid(own) else backup_key.generate()}
    key = BackupKey.objects.get_or_create(pk=1, defaults=first)[0].secret
    if key != own:
        if own:
            # It may be the only way into another installation's backups.
            kept = home.backup_key.with_suffix(f".replaced-{backup_key.fingerprint(own)}")
            write_atomically(kept, f"{own}\n", durable=True)
        write_atomically(home.backup_key, f"{key}\n", durable=True)
        flush_to_disk(home.private)
    return key
