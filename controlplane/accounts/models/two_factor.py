import uuid

from django.db import models

from controlplane.encryption import EncryptedTextField


class TwoFactorSecret(models.Model):
    """An authenticator app's key, or the seed of recovery codes. allauth's own row holds only this one's id.

    allauth would keep it inside JSON, where a rotation of the encryption key could not find it.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    value = EncryptedTextField()

    def __str__(self) -> str:
        return str(self.pk)
