"""Former prices, former plans, pauses and storage peaks, from which a month's cost is computed."""

from django.db import models

from provisioning.models.catalogue import Plan, Priced
from provisioning.models.databases import Database


class FormerPrice(Priced):
    plan = models.ForeignKey(Plan, models.CASCADE, related_name="former_prices")
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.price} until {self.until}"


class FormerPlan(models.Model):
    database = models.ForeignKey(Database, models.CASCADE, related_name="former_plans")
    plan = models.ForeignKey(Plan, models.PROTECT, related_name="+")
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.plan_id} until {self.until}"


class PausedPeriod(models.Model):
    """A time in which a database was paused, and so charged only for storage."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="paused_periods")
    since = models.DateTimeField()
    until = models.DateTimeField(null=True)
    stored_bytes = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["database"], condition=models.Q(until=None), name="one_open_pause"
            )
        ]

    def __str__(self) -> str:
        return f"{self.since} until {self.until}"


class StoragePeak(models.Model):
    """A database's largest size on one day (UTC). Stored only if that is more than its plan includes."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="storage_peaks", db_index=False)
    day = models.DateField()
    stored_bytes = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["database", "day"], name="one_peak_per_day")]

    def __str__(self) -> str:
        return f"{self.stored_bytes} on {self.day}"
