from django.conf import settings
from django.db import models
from django.utils import timezone

from controlplane.accounts.models.teams import Team


class Event(models.Model):
    """An audit log entry. `accounts.events.record_event` writes one."""

    # Without a team, only operators see it. Without an actor, Changeover itself did it.
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="events")
    actor = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    kind = models.CharField(max_length=60)
    message = models.TextField()
    # Plain ids: accounts knows nothing of provisioning, and an event outlives its subject.
    database_id = models.UUIDField(null=True)
    operation_id = models.UUIDField(null=True)
    data = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        indexes = [
            models.Index(fields=["team", "-created_at"]),
            models.Index(fields=["database_id", "-created_at"]),
        ]

    def __str__(self) -> str:
        return self.message
