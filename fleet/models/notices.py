"""A campaign's mail to a team, and what became of it."""

from django.db import models
from django.utils import timezone

from controlplane.accounts.models import Team
from fleet.models.campaigns import Campaign


class NoticeKind(models.TextChoices):
    BEFORE = "before"
    AFTER = "after"


class NoticeState(models.TextChoices):
    PENDING = "pending"
    RETRYING = "retrying"
    SENT = "sent"
    FAILED = "failed"
    # It had not gone out when a cancellation or a retry made it untrue.
    DROPPED = "dropped"


UNSENT = (NoticeState.PENDING, NoticeState.RETRYING)
UNREACHED = (NoticeState.RETRYING, NoticeState.FAILED)


class Notice(models.Model):
    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="notices", db_index=False)
    team = models.ForeignKey(Team, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=10, choices=NoticeKind)
    is_urgent = models.BooleanField(default=False)

    state = models.CharField(max_length=10, choices=NoticeState, default=NoticeState.PENDING)
    attempts = models.PositiveSmallIntegerField(default=0)
    recipients = models.JSONField(default=list, help_text="The addresses that the mail server accepted.")
    answer = models.TextField(blank=True, help_text="What came of the last attempt.")
    # The next attempt or, while a worker holds it, the end of the lease.
    due_at = models.DateTimeField(null=True, default=timezone.now)
    lease = models.UUIDField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    sent_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            # A retry can bring a second outcome, so there may be a second notice afterwards.
            models.UniqueConstraint(
                fields=["team", "campaign"], condition=models.Q(kind="before"), name="one_notice_before"
            )
        ]
        indexes = [
            models.Index(fields=["campaign", "id"], name="notices_in_order"),
            models.Index(fields=["campaign", "state", "kind"], name="notices_by_state"),
            models.Index(
                fields=["campaign", "id"], condition=models.Q(state__in=UNREACHED), name="notices_unreached"
            ),
            models.Index(
                fields=["-is_urgent", "due_at", "id"],
                condition=models.Q(due_at__isnull=False),
                name="notices_due",
            ),
        ]

    def __str__(self) -> str:
        return f"Notice {self.kind} to {self.team_id}: {self.state}"
