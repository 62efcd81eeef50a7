from base64 import urlsafe_b64encode
from typing import Any

from cryptography.fernet import Fernet
from django.conf import settings
from django.db import models


def _cipher() -> Fernet:
    return Fernet(urlsafe_b64encode(bytes.fromhex(settings.ENCRYPTION_KEY)))


class EncryptedTextField(models.TextField):
    """Text that SQL holds only encrypted. It cannot be searched."""

    def get_prep_value(self, value: str | None) -> str | None:
        return value and _cipher().encrypt(value.encode()).decode()

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return value and _cipher().decrypt(value).decode()
