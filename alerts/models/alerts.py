"""Alerts, the conditions behind them, and a database's own tuning of the rules."""

import uuid
from dataclasses import fields
from typing import Any

from django.db import models
from django.urls import reverse
from django.utils import timezone

from alerts.rules.advice import Hosting, advice
from alerts.rules.audiences import SIDES, Audience
from alerts.rules.catalogue import MEMBER_KINDS, OPERATION_KINDS, RULES, Kind, Rule, Severity, Tuning
from alerts.rules.streaks import Streak
from controlplane import runbook
from controlplane.accounts.models import Event, Team, User
from provisioning.models import Database, Operation, OperationKind

KINDS = [(kind.value, rule.title) for kind, rule in RULES.items()]
SEVERITIES = [(severity.value, severity.capitalize()) for severity in Severity]
AUDIENCES = [(audience.value, audience.capitalize()) for audience in Audience]
KEY_LENGTH = 400


class AlertState(models.TextChoices):
    FIRING = "firing"
    ACKNOWLEDGED = "acknowledged"
    RESOLVED = "resolved"


class Resolution(models.TextChoices):
    CLEARED = "cleared", "The condition cleared."
    ESCALATED = "escalated", "It became critical, and a new alert replaces it."
    RULE_CHANGED = "rule_changed", "Its rule was changed or turned off."
    GONE = "gone", "Its database, member or other subject has been deleted."
    PAUSED = "paused", "The database was paused."
    SUCCEEDED = "succeeded", "A later operation of the same kind succeeded."
    EXPIRED = "expired", "It has not happened again."


OPEN = (AlertState.FIRING, AlertState.ACKNOWLEDGED)


class AlertQuerySet(models.QuerySet["Alert"]):
    def open(self) -> "AlertQuerySet":
        return self.filter(state__in=OPEN)

    def of(self, audience: Audience) -> "AlertQuerySet":
        return self.filter(audience__in=[*audience.sides, Audience.EVERYONE])

    def with_id(self, public_id: uuid.UUID) -> "AlertQuerySet":
        return self.filter(models.Q(pk=public_id) | models.Q(twin_of=public_id))

    def with_database(self) -> "AlertQuerySet":
        """Loads what a title, a link and advice need."""
        return self.select_related("database__deployment").defer("database__deployment__key")

    def shown_to_operators(self) -> "AlertQuerySet":
        """Selects each occurrence once: the operators' row, or the team's if they have none."""
        is_alone = models.Q(twin_of=None, twin=None)
        return self.filter(~models.Q(audience=Audience.TEAM) | is_alone)


class Alert(models.Model):
    """One occurrence. Those that share a key are the same unique alert.

    The team and the operators share one row until they treat it differently: by a tuning, an acknowledge
    or a snooze. From then on each side has its own, and people know both rows by the first one's id.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    key = models.CharField(max_length=KEY_LENGTH, db_index=True)
    audience = models.CharField(max_length=10, choices=AUDIENCES, default=Audience.EVERYONE.value)
    twin_of = models.OneToOneField("self", models.SET_NULL, null=True, related_name="twin")
    # An alert about a channel has no database and, if the channel is the fleet's, no team.
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="alerts")
    database = models.ForeignKey(Database, models.CASCADE, null=True, related_name="alerts")
    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")
    kind = models.CharField(max_length=30, choices=KINDS)
    subject = models.CharField(
        max_length=270, blank=True, help_text="A member's address, a kind of operation or a channel's id."
    )
    severity = models.CharField(max_length=10, choices=SEVERITIES)
    state = models.CharField(max_length=20, choices=AlertState, default=AlertState.FIRING, db_index=True)
    summary = models.TextField(help_text="What is wrong, as last seen.")
    value = models.FloatField(null=True, help_text="In the rule's unit, for a rule that measures.")
    threshold = models.FloatField(null=True)
    since = models.DateTimeField(help_text="When the condition began.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True, help_text="When it fired.")
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    acknowledged_via = models.CharField(
        max_length=120, blank=True, default="", db_default="", help_text="Such as: Ann Lee in PagerDuty."
    )
    snoozed_until = models.DateTimeField(null=True)
    resolved_at = models.DateTimeField(null=True)
    resolution = models.CharField(max_length=20, choices=Resolution, blank=True)

    objects = AlertQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["team", "-created_at"])]
        constraints = [
            models.UniqueConstraint(
                fields=["key"],
                condition=models.Q(resolved_at=None, audience__in=[side.value, Audience.EVERYONE.value]),
                name=f"one_open_alert_for_{side}",
            )
            for side in SIDES
        ]

    def __str__(self) -> str:
        return f"{self.rule.title} on {self.database}" if self.database else self.rule.title

    def get_absolute_url(self) -> str:
        return reverse("alerts:alert", args=[self.public_id])

    @staticmethod
    def key_of(database_id: uuid.UUID | None, kind: Kind, subject: str, severity: Severity) -> str:
        return f"{database_id or ''}/{kind}/{subject}/{severity}"

    @staticmethod
    def parts_of(key: str) -> tuple[uuid.UUID | None, str, str]:
        """Splits a key into its database id, kind and subject."""
        database, kind, subject = key.rpartition("/")[0].split("/", 2)
        return uuid.UUID(database) if database else None, kind, subject

    @property
    def public_id(self) -> uuid.UUID:
        return self.twin_of_id or self.pk

    @property
    def other_side(self) -> "Alert | None":
        return self.twin_of or getattr(self, "twin", None)

    @property
    def with_twin(self) -> AlertQuerySet:
        return Alert.objects.with_id(self.public_id)

    @property
    def rule(self) -> Rule:
        return RULES[Kind(self.kind)]

    @property
    def hosting(self) -> Hosting:
        if self.database is None:
            return Hosting.NO_DATABASE
        if self.database.is_sandbox:
            return Hosting.SANDBOX
        if not self.database.deployment.managed:
            return Hosting.WATCHED
        return Hosting.CLUSTER if self.database.deployment.is_sharded else Hosting.DEDICATED

    def advice_for(self, side: Audience) -> str:
        return advice(Kind(self.kind), self.hosting, side)

    @property
    def runbook_path(self) -> str:
        """The runbook's section for this rule or, for a failed operation, for its kind."""
        is_of_operation = self.kind in OPERATION_KINDS
        return runbook.path_to(OperationKind(self.subject).label if is_of_operation else self.rule.title)

    @property
    def is_open(self) -> bool:
        return self.state in OPEN

    @property
    def is_critical(self) -> bool:
        return self.severity == Severity.CRITICAL

    @property
    def is_snoozed(self) -> bool:
        return self.snoozed_until is not None and self.snoozed_until > timezone.now()

    @property
    def member(self) -> str:
        """The address of the member that the alert is about, if any."""
        return self.subject if self.kind in MEMBER_KINDS else ""

    @property
    def measurement(self) -> str:
        if self.value is None or self.threshold is None:
            return ""
        return f"{self.rule.quantity(self.value)} (threshold: {self.rule.quantity(self.threshold)})"

    def event_fields(self) -> dict[str, Any]:
        return {
            "team_id": None if self.audience == Audience.OPERATORS else self.team_id,
            "database_id": self.database_id,
            "data": {"alert": str(self.public_id), "alert_kind": self.kind, "severity": self.severity},
        }


class Condition(models.Model):
    """A stored `Streak`, so that hold and clear times carry across workers and restarts."""

    # The side, a colon, and the alert's key.
    key = models.CharField(primary_key=True, max_length=KEY_LENGTH)
    since = models.DateTimeField()
    read_at = models.DateTimeField()
    holds = models.BooleanField(null=True)
    held_seconds = models.FloatField()
    ripe = models.BooleanField()
    clear_since = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.key

    @property
    def streak(self) -> Streak:
        return Streak(**{field.name: getattr(self, field.name) for field in fields(Streak)})


class NoticedEvent(models.Model):
    """A receipt for each event read. A highest-id mark would miss events that commit out of order."""

    event = models.OneToOneField(Event, models.CASCADE, primary_key=True, related_name="alert_receipt")

    def __str__(self) -> str:
        return str(self.event_id)


class RuleSetting(models.Model):
    """A database's overrides of a rule. Values that are not overridden follow the defaults."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=30, choices=KINDS)
    side = models.CharField(max_length=10, choices=AUDIENCES, default=Audience.TEAM.value)
    changes = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["database", "kind", "side"], name="one_setting_per_rule")
        ]

    def __str__(self) -> str:
        return self.kind

    @property
    def tuning(self) -> Tuning:
        values = vars(RULES[Kind(self.kind)].defaults) | self.changes
        return Tuning(**values | {"severity": values["severity"] and Severity(values["severity"])})
