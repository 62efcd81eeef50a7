from base64 import urlsafe_b64encode
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.apps import apps
from django.conf import settings
from django.db import models

from controlplane.refusals import Refusal


def _cipher() -> Fernet:
    return Fernet(urlsafe_b64encode(bytes.fromhex(settings.ENCRYPTION_KEY)))


class EncryptedTextField(models.TextField):
    """Text that SQL holds only encrypted. It cannot be searched."""

    def get_prep_value(self, value: str | None) -> str | None:
        return value and _cipher().encrypt(value.encode()).decode()

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return value and _cipher().decrypt(value).decode()


def require_right_key() -> None:
    """Reads one secret of each kind. A missing key has by now been replaced by a new one."""
    try:
        _cipher()
        for model in apps.get_models():
            for name in (field.name for field in model._meta.fields if isinstance(field, EncryptedTextField)):
                model._base_manager.exclude(**{name: ""}).values_list(name).first()
    except (InvalidToken, ValueError):
        raise Refusal(
            "wrong_encryption_key",
            f"{settings.HOME.private / 'encryption.key'} was missing, is damaged, or is not the key to the "
            "secrets in SQL. Restore it from the backup, or check CHANGEOVER_HOME and DATABASE_URL.",
        ) from None
