import uuid
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

from alerts.models.alerts import SEVERITIES, Alert
from alerts.rules.audiences import Audience
from alerts.rules.catalogue import Kind, Severity
from controlplane.accounts.models import Team
from controlplane.encryption import EncryptedTextField


class ChannelKind(models.TextChoices):
    EMAIL = "email", "Email"
    PAGERDUTY = "pagerduty", "PagerDuty"
    SLACK = "slack", "Slack"
    WEBHOOK = "webhook", "Webhook"


class Region(models.TextChoices):
    """PagerDuty's service regions."""

    US = "us", "US"
    EU = "eu", "EU"


class AlertChannelQuerySet(models.QuerySet["AlertChannel"]):
    def live(self) -> "AlertChannelQuerySet":
        return self.filter(deleted_at=None)

    def of_operators(self) -> "AlertChannelQuerySet":
        return self.live().filter(team=None)


class AlertChannel(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    # Without a team it is the operators', and hears of the whole fleet.
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="alert_channels")
    kind = models.CharField(max_length=20, choices=ChannelKind)
    # The address, routing key or URL, and as much of it as may be shown.
    destination = EncryptedTextField(blank=True)
    label = models.CharField(max_length=254)
    # An operator gave the URL, so it may lead to any address.
    is_operators_url = models.BooleanField(default=False, db_default=False)
    # A webhook's messages are signed with it. For PagerDuty, it checks the events that come back.
    signing_secret = EncryptedTextField(blank=True, default="")
    # After a rotation, a webhook's messages are signed with both for a time.
    former_secret = EncryptedTextField(blank=True, default="")
    former_secret_until = models.DateTimeField(null=True)
    # Only for PagerDuty, and empty in the installation's default region.
    region = models.CharField(max_length=10, choices=Region, blank=True)
    min_severity = models.CharField(max_length=10, choices=SEVERITIES, default=Severity.WARNING.value)
    page_on_return = models.BooleanField(
        default=False, help_text="Deliver a critical alert that comes back at once, even inside the 12 hours."
    )
    operation_endings = models.BooleanField(
        default=False, db_default=False, help_text="Also send a message when an operation ends."
    )
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    # The row stays for the delivery log, and for the incidents that still have to be resolved.
    deleted_at = models.DateTimeField(null=True)

    # Since the last success.
    keeps_failing = models.BooleanField(default=False)
    last_error = models.TextField(blank=True)
    # While the destination's rate limit is used up.
    paused_until = models.DateTimeField(null=True)

    objects = AlertChannelQuerySet.as_manager()

    def __str__(self) -> str:
        return self.label if self.kind == ChannelKind.EMAIL else f"{self.get_kind_display()} {self.label}"

    def event_fields(self) -> dict[str, Any]:
        data = {name: getattr(self, name) for name in ("min_severity", "page_on_return", "operation_endings")}
        return {"team_id": self.team_id, "data": {"channel": str(self.pk), **data}}

    @property
    def side(self) -> Audience:
        return Audience.TEAM if self.team_id else Audience.OPERATORS

    @property
    def signing_secrets(self) -> list[str]:
        overlaps = self.former_secret_until and self.former_secret_until > timezone.now()
        return list(filter(None, [self.signing_secret, self.former_secret if overlaps else ""]))

    @property
    def acknowledge_url(self) -> str | None:
        """The URL for a PagerDuty webhook subscription."""
        is_pagerduty = self.kind == ChannelKind.PAGERDUTY
        return f"{settings.PUBLIC_URL}/alert-channels/{self.pk}/pagerduty/" if is_pagerduty else None

    def takes(self, alert: Alert) -> bool:
        if self.side not in Audience(alert.audience).sides:
            return False
        # A team could otherwise page the operators at will, with one broken channel after another.
        if alert.kind == Kind.CHANNEL_FAILING and (
            alert.team_id != self.team_id or alert.subject == str(self.pk)
        ):
            return False
        return Severity(alert.severity).reaches(Severity(self.min_severity))
