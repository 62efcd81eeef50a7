"""The time after a version change, in which it is compared with the time before."""

from datetime import timedelta
from typing import Any

from django.db import models

from provisioning.models import Deployment, Operation


class WatchVerdict(models.TextChoices):
    WATCHING = "watching"
    HEALTHY = "healthy", "No regression"
    TOO_LITTLE_TRAFFIC = "too_little_traffic", "Too little traffic to judge"
    # No member crashed, but their counters could not be read.
    NOT_MEASURED = "not_measured", "Not measured"
    REGRESSED = "regressed", "Regression"
    CRASHED = "crashed"
    # Another version change, or a delete, came first.
    INTERRUPTED = "interrupted"
    # Never stored: what the API says of an operation without a watch.
    NOT_WATCHED = "not_watched", "Not watched"


BAD = (WatchVerdict.REGRESSED, WatchVerdict.CRASHED)


class ChangeWatch(models.Model):
    """Made just before the change restarts its first member. It starts when the change has succeeded."""

    operation = models.OneToOneField(Operation, models.CASCADE, primary_key=True, related_name="watch")
    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="change_watches")
    version = models.CharField(max_length=40)
    spec_digest = models.CharField(
        max_length=64, blank=True, help_text="Of the version and options at its start."
    )

    verdict = models.CharField(max_length=20, choices=WatchVerdict, default=WatchVerdict.WATCHING)
    summary = models.TextField(blank=True)
    # `regressions.Figure`s.
    figures = models.JSONField(default=list)
    crash = models.TextField(blank=True, help_text="Which member crashed, and its last fatal log line.")
    revert = models.OneToOneField(
        Operation, models.SET_NULL, null=True, related_name="+", help_text="The change that it started."
    )
    is_superseded = models.BooleanField(default=False, help_text="Someone has changed the version since.")

    # `watches.counters.Measurements`, until there is a verdict.
    measurements = models.JSONField(default=dict)
    well_at = models.DateTimeField(null=True, help_text="The last look, if it found nothing wrong.")
    due_at = models.DateTimeField(null=True, db_index=True, help_text="The next look.")

    started_at = models.DateTimeField(null=True)
    ends_at = models.DateTimeField(null=True)
    judged_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        verbose_name_plural = "change watches"

    def __str__(self) -> str:
        return f"{self.operation_id}: {self.verdict}"

    @property
    def is_watching(self) -> bool:
        return self.verdict == WatchVerdict.WATCHING

    @property
    def is_bad(self) -> bool:
        return self.verdict in BAD

    def has_passed(self, seconds: float) -> bool:
        """Whether it has ended well, or has found nothing wrong after this many seconds."""
        if not self.is_watching:
            return not self.is_bad
        well_for = self.well_at - self.started_at if self.well_at and self.started_at else timedelta()
        return not self.crash and well_for.total_seconds() >= seconds

    def event_fields(self) -> dict[str, Any]:
        return self.operation.event_fields()
