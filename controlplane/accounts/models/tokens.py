import uuid

from django.db import models
from knox.models import AbstractAuthToken

from controlplane.times.names import NamedAsTyped


class ApiToken(NamedAsTyped, AbstractAuthToken):
    """A token that acts as its user. Only its hash and its first characters are stored."""

    # The primary key is the hash, which has no place in an address.
    id = models.UUIDField(unique=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=80)

    def __str__(self) -> str:
        return self.name

    @property
    def prefix(self) -> str:
        """Returns the first characters of the secret, by which people tell tokens apart."""
        return self.token_key[:8]
