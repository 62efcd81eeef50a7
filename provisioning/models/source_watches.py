"""The watch on a migration's source after the cutover."""

from datetime import UTC, datetime
from typing import Any

from django.db import models
from django.utils import timezone

from controlplane.encryption import EncryptedTextField
from controlplane.times.moments import shown
from provisioning.domain.text import some
from provisioning.models.databases import Database

MOST_NAMED = 5


class SourceWatch(models.Model):
    """It is deleted when the watch ends, and the source's connection string with it."""

    database = models.OneToOneField(Database, models.CASCADE, primary_key=True, related_name="source_watch")
    # The source is one of these two.
    uri = EncryptedTextField(blank=True)
    source = models.ForeignKey(Database, models.CASCADE, null=True, related_name="+")
    by_operator = models.BooleanField(default=False)
    databases = models.JSONField(default=list)
    position = models.BigIntegerField(help_text="The cluster time up to which it has been read.")
    ends_at = models.DateTimeField()
    created_at = models.DateTimeField(default=timezone.now)
    checked_at = models.DateTimeField(null=True, help_text="When the source was last read.")
    trouble = models.TextField(blank=True, help_text="Why it could not be read the last time.")
    # A collection's full name -> the Unix time of its last write, by the source's clock.
    writes = models.JSONField(default=dict)
    noticed_at = models.DateTimeField(null=True, help_text="When a write was last found, by our clock.")

    def __str__(self) -> str:
        return str(self.pk)

    @property
    def written(self) -> list[dict[str, Any]]:
        """The collections that were written to, the latest first."""
        latest = sorted(self.writes.items(), key=lambda pair: (-pair[1], pair[0]))
        return [{"collection": name, "last_at": datetime.fromtimestamp(at, UTC)} for name, at in latest]

    @property
    def sentence(self) -> str:
        named = [f"{each['collection']} (last at {shown(each['last_at'])})" for each in self.written]
        return (
            f"The migration's source was written to after the cutover: {some(named, MOST_NAMED)}. "
            f"Those writes are not in {self.database}."
        )
