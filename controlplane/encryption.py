"""Secrets in SQL. The key is read at each use, so a running process follows a rotation."""

from base64 import urlsafe_b64encode
from functools import lru_cache
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.apps import apps
from django.conf import settings
from django.db import models

from controlplane.refusals import Refusal


def current_key() -> str:
    return settings.ENCRYPTION_KEY_FILE.read_text(errors="replace").strip()


def retired_keys_file() -> Path:
    """Returns the file of keys that only decrypt, one a line. It exists during a rotation."""
    return settings.ENCRYPTION_KEY_FILE.with_suffix(".retired")


def retired_keys() -> list[str]:
    try:
        return retired_keys_file().read_text(errors="replace").split()
    except FileNotFoundError:
        return []


@lru_cache(maxsize=8)
def cipher(key: str) -> Fernet:
    return Fernet(urlsafe_b64encode(bytes.fromhex(key)))


def decrypt(token: str) -> str:
    # A rotation retires a key before it replaces it, so in this order neither can be missed.
    current = cipher(current_key())
    try:
        return current.decrypt(token).decode()
    except InvalidToken:
        return MultiFernet([*map(cipher, retired_keys()), cipher(current_key())]).decrypt(token).decode()


class EncryptedTextField(models.TextField):
    """Text that SQL holds only encrypted. It cannot be searched."""

    def get_prep_value(self, value: str | None) -> str | None:
        return value and cipher(current_key()).encrypt(value.encode()).decode()

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return value and decrypt(value)


def as_stored(name: str) -> models.Expression:
    """Returns an expression that reads an encrypted column without decrypting it."""
    return models.ExpressionWrapper(models.F(name), models.TextField())


def encrypted_columns() -> list[tuple[type[models.Model], str]]:
    fields = ((model, field) for model in apps.get_models() for field in model._meta.fields)
    return [(model, field.name) for model, field in fields if isinstance(field, EncryptedTextField)]


def wrong_key() -> Refusal:
    return Refusal(
        "wrong_encryption_key",
        f"{settings.ENCRYPTION_KEY_FILE} was missing, is damaged, or is not the key to the "
        "secrets in the metadata database. Restore it from the backup, or check CHANGEOVER_HOME and "
        "DATABASE_URL.",
    )


def require_right_key() -> None:
    """Refuses unless the key opens one secret of each kind. A missing key has been replaced by now."""
    try:
        cipher(current_key())
        for model, name in encrypted_columns():
            model._base_manager.exclude(**{name: ""}).values_list(name).first()
    except (InvalidToken, ValueError):
        raise wrong_key() from None
