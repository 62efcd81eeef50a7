"""Replacing the encryption key. Wherever this is cut short, a kept key opens every secret."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.db import models, transaction
from filelock import FileLock, Timeout

from controlplane import encryption
from controlplane.files import flush_to_disk, write_atomically
from controlplane.refusals import Conflict, Refusal

ROWS_PER_TRANSACTION = 200
LOCK_SECONDS = 30


@contextmanager
def keys_locked() -> Iterator[None]:
    """Locks the keys, so that no backup pairs the key of one moment with the rows of another."""
    try:
        with FileLock(settings.HOME.run / "keys.lock", timeout=LOCK_SECONDS):
            yield
    except Timeout:
        cause = "Another `changeover backup` or `rotate_key` is running in this home folder."
        raise Conflict("keys_busy", f"{cause} Try again when it has ended.") from None


def require_all_readable() -> None:
    encryption.require_right_key()
    for model, name in encryption.encrypted_columns():
        for pk, token in _tokens(model, name):
            try:
                encryption.decrypt(token)
            except InvalidToken:
                raise Refusal(
                    "unreadable_secret",
                    f"The key does not decrypt the {name} of row {pk} in the table {model._meta.db_table}. "
                    "Restore the key or that row from a backup.",
                ) from None


def replace_key() -> None:
    retired = [encryption.current_key(), *encryption.retired_keys()]
    write_atomically(encryption.retired_keys_file(), "\n".join(retired), durable=True)
    flush_to_disk(settings.ENCRYPTION_KEY_FILE.parent)
    write_atomically(settings.ENCRYPTION_KEY_FILE, secrets.token_hex(32), durable=True)
    flush_to_disk(settings.ENCRYPTION_KEY_FILE.parent)


def reencrypt() -> int:
    """Encrypts every secret with the current key, and returns how many had another."""
    current, count = encryption.cipher(encryption.current_key()), 0

    def is_behind(token: str) -> bool:
        try:
            current.decrypt(token)
        except InvalidToken:
            return True
        return False

    for model, name in encryption.encrypted_columns():
        behind = (row for row in _tokens(model, name) if is_behind(row[1]))
        rows = model._base_manager.alias(stored=encryption.as_stored(name))
        while batch := list(islice(behind, ROWS_PER_TRANSACTION)):
            with transaction.atomic():
                for pk, token in batch:
                    # Not one that a running process has changed since it was read.
                    count += rows.filter(pk=pk, stored=token).update(**{name: encryption.decrypt(token)})
    return count


def forget_retired_keys() -> None:
    """Re-encrypts, then deletes the retired keys. No running process may be about to use one."""
    if encryption.retired_keys():
        require_all_readable()
        reencrypt()
        encryption.retired_keys_file().unlink()


def _tokens(model: type[models.Model], name: str) -> list[tuple[object, str]]:
    return [row for row in model._base_manager.values_list("pk", encryption.as_stored(name)) if row[1]]
