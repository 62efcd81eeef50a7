from django.db import models

from insights.advice.rules.indexes import Use
from provisioning.models import Database


class IndexCount(models.Model):
    """When a database's index use is counted next. Until it has a row, the members' own counts are whole."""

    database = models.OneToOneField(Database, models.CASCADE, primary_key=True, related_name="+")
    due_at = models.DateTimeField(db_index=True)
    # When all its collections were last counted.
    counted_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return str(self.database_id)


class IndexUse(models.Model):
    """An index's use, summed over members.

    A member forgets its count when it restarts, and when the index is hidden or unhidden.
    """

    database = models.ForeignKey(Database, models.CASCADE, related_name="+", db_index=False)
    namespace = models.CharField(
        max_length=64, blank=True, default="", db_default="", help_text="Empty for its own."
    )
    collection = models.CharField(max_length=255)
    # Of its name and keys. A name can be of any length, and be given to another index later.
    digest = models.CharField(max_length=64)
    count = models.BigIntegerField(default=0)
    # A member's address -> the Unix time at which its count began, and the count.
    counters = models.JSONField(default=dict)
    since = models.DateTimeField()
    last_at = models.DateTimeField(null=True)
    is_hidden = models.BooleanField(default=False)
    switched_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["database", "namespace", "collection", "digest"], name="one_use_per_index"
            )
        ]

    def __str__(self) -> str:
        return f"{self.collection} {self.digest}"

    @property
    def use(self) -> Use:
        return Use(self.count, self.since, self.last_at, self.switched_at)
