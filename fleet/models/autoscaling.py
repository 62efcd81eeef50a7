"""A customer's consent to changes of plan, and what has been seen since."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from fleet.rules.scaling import Delays, Strain, Streak
from provisioning.models import Database, Plan


class Autoscaling(models.Model):
    database = models.OneToOneField(Database, models.CASCADE, primary_key=True, related_name="autoscaling")
    enabled = models.BooleanField(default=False)
    smallest = models.ForeignKey(Plan, models.PROTECT, related_name="+")
    largest = models.ForeignKey(Plan, models.PROTECT, related_name="+")
    grow_after_minutes = models.PositiveIntegerField(default=10)
    shrink_after_minutes = models.PositiveIntegerField(default=360)
    cool_down_minutes = models.PositiveIntegerField(default=60)

    strain = models.CharField(max_length=10, default=Strain.NEITHER.value)
    strain_since = models.DateTimeField(default=timezone.now)
    looked_at = models.DateTimeField(default=timezone.now)
    held_back = models.TextField(blank=True, help_text="Why the change that is due cannot be made.")

    def __str__(self) -> str:
        return f"between {self.smallest} and {self.largest}"

    @property
    def streak(self) -> Streak:
        return Streak(Strain(self.strain), self.strain_since, self.looked_at)

    @property
    def delays(self) -> Delays:
        minutes = (self.grow_after_minutes, self.shrink_after_minutes, self.cool_down_minutes)
        return Delays(*(timedelta(minutes=number) for number in minutes))
