"""What has been sent to each channel, and what is still to send."""

import uuid
from datetime import datetime

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from alerts.models.alerts import KEY_LENGTH, Alert, AlertState
from alerts.models.channels import AlertChannel
from alerts.rules.catalogue import Severity
from alerts.rules.meter import Action, Incident, MeterState, SuppressionReason
from controlplane.accounts.models import Team
from controlplane.encryption import EncryptedTextField
from controlplane.times.moments import shown
from provisioning.models import Operation

ACTIONS = [(action.value, action.capitalize()) for action in Action]


class Meter(models.Model):
    """One unique alert on one channel. It has one pending delivery at most, which keeps them in order."""

    channel = models.ForeignKey(AlertChannel, models.CASCADE, related_name="meters")
    key = models.CharField(max_length=KEY_LENGTH, db_index=True)
    # The latest occurrence; none for a test or an operation's ending.
    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="meters")
    # Its own copy: an incident can be resolved only with the routing key that opened it.
    destination = EncryptedTextField(blank=True)
    label = models.CharField(max_length=254)
    region = models.CharField(max_length=10, blank=True)
    dedup_key = models.CharField(max_length=50, default="")
    # Tells the destination again after it has been wiped.
    fingerprint = models.CharField(max_length=64, blank=True)
    # The channel is deleted or points elsewhere. All that is left to do is to follow up an incident.
    retired = models.BooleanField(default=False)

    sent_at = models.DateTimeField(null=True)
    sent_alert = models.ForeignKey(Alert, models.SET_NULL, null=True, related_name="+")
    refused_at = models.DateTimeField(null=True)
    incident = models.CharField(max_length=20, default=Incident.NONE.value)
    incident_alert = models.ForeignKey(Alert, models.SET_NULL, null=True, related_name="+")
    # The time of the last event that came back from PagerDuty.
    answered_at = models.DateTimeField(null=True)
    held_until = models.DateTimeField(null=True, db_index=True)
    held_why = models.CharField(max_length=10, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["channel", "key"], condition=models.Q(retired=False), name="one_meter_per_alert"
            )
        ]

    def __str__(self) -> str:
        return self.key

    @property
    def other_severity(self) -> models.QuerySet["Meter"]:
        """The channel's meter for the same rule and subject at the other severity, if it has one."""
        keys = {f"{self.key.rpartition('/')[0]}/{severity}" for severity in Severity} - {self.key}
        return Meter.objects.filter(channel=self.channel_id, key__in=keys, retired=False)

    @property
    def hold_reason(self) -> str:
        if self.held_why == SuppressionReason.WINDOW:
            assert self.sent_at
            return f"already sent at {shown(self.sent_at, 'minutes')}"
        return (
            "the alert is snoozed"
            if self.held_why == SuppressionReason.SNOOZE
            else "the destination refused the last message"
        )

    @property
    def has_own_incident(self) -> bool:
        """Whether this occurrence has an open incident, where a further trigger pages nobody."""
        return self.incident != Incident.NONE and self.incident_alert_id == self.alert_id

    @property
    def state(self) -> MeterState:
        alert, incident = self.alert, Incident(self.incident)
        if alert is None:
            return MeterState(firing=False, incident=incident, incident_is_over=True)
        other = self._unsent_other() if incident != Incident.NONE and not self.retired else None
        return MeterState(
            firing=alert.state == AlertState.FIRING,
            acknowledged=alert.state == AlertState.ACKNOWLEDGED,
            snoozed_until=alert.snoozed_until,
            wanted=not self.retired and self.channel.takes(alert),
            sent_at=self.sent_at,
            came_back=self.sent_alert_id != alert.pk,
            pages_on_return=alert.is_critical and self.channel.page_on_return,
            refused_at=self.refused_at,
            incident=incident,
            incident_is_over=self.incident_alert_id != alert.pk or not alert.is_open,
            other_is_unsent=other is not None,
            other_is_acknowledged=other is not None and other.state == AlertState.ACKNOWLEDGED,
        )

    def _unsent_other(self) -> Alert | None:
        other = (
            Alert.objects.open().filter(meters__in=self.other_severity.filter(incident=Incident.NONE)).first()
        )
        return other if other and self.channel.takes(other) else None


class DeliveryState(models.TextChoices):
    PENDING = "pending"
    SENT = "sent"
    METERED = "metered", "Not sent"
    FAILED = "failed"


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def due(self, now: datetime) -> "DeliveryQuerySet":
        return self.filter(due_at__lte=now).exclude(channel__paused_until__gt=now)

    def for_display(self) -> "DeliveryQuerySet":
        rows = self.select_related("meter", "channel", "alert__database", "operation").order_by("-created_at")
        earlier = Delivery.objects.filter(
            meter=OuterRef("meter"),
            alert=OuterRef("alert"),
            action=Action.TRIGGER,
            sent_at__lt=OuterRef("created_at"),
        )
        rows = rows.defer("meter__destination", "operation__memory", "operation__impact", "operation__result")
        rows = rows.defer("channel__destination", "channel__signing_secret", "channel__former_secret")
        return rows.annotate(is_reminder=Q(Exists(earlier), action=Action.TRIGGER))


class Delivery(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    meter = models.ForeignKey(Meter, models.CASCADE, related_name="deliveries")
    channel = models.ForeignKey(AlertChannel, models.CASCADE, related_name="deliveries")
    # The channel's, so that a team does not see what went to the operators.
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="+")
    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="deliveries")
    # In place of an alert: the operation whose ending it tells.
    operation = models.ForeignKey(Operation, models.CASCADE, null=True, related_name="+")
    action = models.CharField(max_length=20, choices=ACTIONS)
    state = models.CharField(max_length=10, choices=DeliveryState, default=DeliveryState.PENDING)
    answer = models.TextField(
        blank=True, help_text="The destination's last response, or why nothing was sent."
    )
    last_error = models.TextField(blank=True, help_text="Of the last attempt that failed.")
    attempts = models.PositiveIntegerField(default=0)
    held_until = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    sent_at = models.DateTimeField(null=True)

    # Set exactly while it is pending. Under a lease, it is when the lease runs out.
    due_at = models.DateTimeField(null=True, db_index=True, help_text="When it is next tried.")
    lease = models.UUIDField(null=True)
    # An attempt ended with no answer, so the destination may have the message.
    in_doubt = models.BooleanField(default=False)

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["team", "-created_at"]), models.Index(fields=["channel", "sent_at"])]
        constraints = [
            models.UniqueConstraint(
                fields=["meter"], condition=models.Q(state="pending"), name="one_pending_delivery"
            )
        ]

    def __str__(self) -> str:
        return f"{self.action} {self.state}"

    @property
    def is_test(self) -> bool:
        return self.alert_id is None and self.operation_id is None

    def is_in_flight(self, now: datetime) -> bool:
        return self.lease is not None and self.due_at is not None and self.due_at > now
