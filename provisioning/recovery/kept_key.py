"""Tracks whether the operator keeps a copy of the backup key away from this machine."""

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane import backup_key
from controlplane.accounts.events import record_event
from controlplane.refusals import Refusal
from provisioning.backups import key
from provisioning.models import BackupKey

ADVICE = (
    "Print it with `changeover backup_key`, keep it away from this machine, and check that copy with "
    "`changeover backup_key --confirm`."
)


def is_unkept() -> bool:
    """Returns whether there is a key of which nobody has shown a copy."""
    return BackupKey.objects.filter(confirmed_at=None).exists()


def claim_first_showing() -> bool:
    """Returns True once: the caller then tells the operator of the key."""
    return bool(BackupKey.objects.filter(shown_at=None, confirmed_at=None).update(shown_at=timezone.now()))


def confirm(copy: str) -> None:
    if copy != key.ensure():
        cause = f"That is another installation's key, and not the one in {settings.HOME.backup_key}."
        raise Refusal("wrong_backup_key", f"{cause} {ADVICE}")
    with transaction.atomic():
        if BackupKey.objects.filter(confirmed_at=None).update(confirmed_at=timezone.now()):
            message = f"An operator has a copy of the backup key {backup_key.fingerprint(copy)}."
            record_event(None, "control_plane.backup_key_confirmed", message)
