import json
import uuid
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import models
from django.urls import reverse

from controlplane.encryption import EncryptedTextField
from provisioning.models import Database


class PastQuery(models.Model):
    """A query in one person's history."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    database = models.ForeignKey(Database, models.CASCADE, related_name="+")
    db = models.CharField(max_length=64, blank=True, help_text="Empty for the database's own `namespace`.")
    # The console's fields, as JSON. They hold the customer's values.
    text = EncryptedTextField()
    # Finds a repeat. It is keyed, so that a guess at the text cannot be checked against SQL.
    digest = models.CharField(max_length=64)
    ran_at = models.DateTimeField()

    class Meta:
        verbose_name_plural = "past queries"
        constraints = [models.UniqueConstraint(fields=["user", "database", "digest"], name="one_past_query")]

    def __str__(self) -> str:
        return str(self.id)

    @cached_property
    def typed(self) -> dict[str, Any]:
        return json.loads(self.text)

    @cached_property
    def console_url(self) -> str:
        return reverse("insights:console", args=[self.database_id, *filter(None, [self.db])])
