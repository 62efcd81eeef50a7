"""A version change over many deployments."""

import uuid
from collections import Counter
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db import models
from django.utils import timezone

from controlplane.accounts.models import Team, User
from fleet.models.maintenance import Maintenance
from fleet.rules.windows import Window
from provisioning.models import Database, Deployment, Operation, OperationState, Plan
from provisioning.models.operations import UNFINISHED


class TargetState(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    # It still needs the change, and was left as it was.
    BLOCKED = "blocked"
    # It no longer needs the change.
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


class CanaryRank(models.IntegerChoices):
    """How good a canary a deployment is, best first. It is one only while no better one waits."""

    DEDICATED = 0
    # A bad release would meet all of its sandboxes at once.
    SHARED = 1
    # It would halt the campaign, and say nothing about the release.
    WOULD_FAIL = 2


OPEN = (TargetState.WAITING, TargetState.RUNNING)
LEFT_BEHIND = (TargetState.FAILED, TargetState.BLOCKED)


class Campaign(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    version = models.CharField(max_length=40)
    from_versions = models.JSONField()
    # Slugs and ids. Empty means all.
    plans = models.JSONField(default=list)
    hosts = models.JSONField(default=list)
    notice_hours = models.FloatField()
    message = models.TextField(blank=True, help_text="The operator's own words in every notice.")
    emergency = models.BooleanField(default=False)
    accept_irreversible = models.BooleanField(default=False)
    canaries = models.PositiveSmallIntegerField(default=1)
    # Campaigns from before the field was added do not wait.
    canary_seconds = models.PositiveIntegerField(default=30, db_default=0)
    max_concurrent = models.PositiveSmallIntegerField(default=8)
    max_per_host = models.PositiveSmallIntegerField(default=2)
    max_failures = models.PositiveIntegerField(default=2)
    is_automatic = models.BooleanField(default=False, help_text="It patches databases that opted in.")
    requested_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    idempotency_key = models.CharField(max_length=255, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)

    state = models.CharField(max_length=20, choices=OperationState, default=OperationState.QUEUED)
    reason = models.TextField(blank=True, help_text="What it waits for, or why it halted or ended.")
    halted = models.BooleanField(default=False, help_text="It has paused by itself.")
    # [{"name", "counts": {state: number}}], kept in step with the targets so that no page counts them.
    waves = models.JSONField(null=True)
    # The last target whose databases are recorded. None once all are.
    enrolled_up_to = models.BigIntegerField(null=True, default=0)
    canaries_passed = models.PositiveSmallIntegerField(default=0)
    failures = models.PositiveIntegerField(default=0, help_text="Since the start, or the last halt or retry.")
    retry_requested = models.BooleanField(default=False)
    # The next tick. None when nothing can happen until someone asks for it.
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)

    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    starts_at = models.DateTimeField(null=True, help_text="The end of the notice period, once it is known.")
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["requested_by", "idempotency_key"],
                condition=~models.Q(idempotency_key=""),
                name="one_campaign_per_idempotency_key",
            )
        ]

    def __str__(self) -> str:
        kind = "Automatic patch" if self.is_automatic else "Campaign"
        return f"{'Emergency campaign' if self.emergency else kind} to {self.version}"

    @cached_property
    def plan_names(self) -> list[str]:
        """The names of the chosen plans. One that has been deleted since is known only by its slug."""
        names = dict(Plan.objects.filter(slug__in=self.plans).values_list("slug", "name"))
        return [names.get(slug, slug) for slug in self.plans]

    @property
    def notice_period(self) -> timedelta:
        return timedelta(hours=self.notice_hours)

    @property
    def needs_notice(self) -> bool:
        """Whether a database is left alone if its team cannot be told. One that opted in has agreed."""
        return not (self.emergency or self.is_automatic)

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def is_prepared(self) -> bool:
        return self.enrolled_up_to is None

    @property
    def counts(self) -> dict[str, int]:
        """The number of targets in each state."""
        total: Counter[str] = sum((Counter(wave["counts"]) for wave in self.waves or ()), Counter())
        return {state: total[state] for state in TargetState.values}

    def count(self, *states: str) -> int:
        return sum(number for state, number in self.counts.items() if state in states)

    def window_for(self, deployment: Deployment) -> Window | None:
        """Returns the maintenance window that the campaign must respect, which is none in an emergency."""
        return None if self.emergency else Maintenance.of(deployment).window

    def event_fields(self) -> dict[str, Any]:
        return {"data": {"campaign": str(self.pk), "version": self.version}}


class Target(models.Model):
    """One deployment of a campaign. Ids follow the order in which they are taken."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="targets", db_index=False)
    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="campaign_targets")
    database = models.ForeignKey(Database, models.CASCADE, related_name="+")
    wave = models.PositiveSmallIntegerField(help_text="An index into the campaign's waves.")
    from_version = models.CharField(max_length=40)
    to_version = models.CharField(max_length=40, blank=True, help_text="What it ran when its turn ended.")
    databases = models.PositiveIntegerField(help_text="How many it served when it was chosen.")
    canary_rank = models.PositiveSmallIntegerField(choices=CanaryRank, default=CanaryRank.DEDICATED)
    is_canary = models.BooleanField(default=False)

    state = models.CharField(max_length=20, choices=TargetState, default=TargetState.WAITING)
    reason = models.TextField(blank=True)
    operation = models.ForeignKey(Operation, models.PROTECT, null=True, related_name="+")
    due_at = models.DateTimeField(default=timezone.now, help_text="When a waiting one is next looked at.")
    held_since = models.DateTimeField(null=True, help_text="When it was first found busy.")
    owes_notice = models.BooleanField(default=False, help_text="It has ended, and its teams are yet to hear.")
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["campaign", "deployment"], name="one_target_each")]
        indexes = [
            models.Index(fields=["campaign", "id"], name="targets_in_order"),
            models.Index(fields=["campaign", "state", "id"], name="targets_by_state"),
            models.Index(
                fields=["campaign", "due_at"], condition=models.Q(state="waiting"), name="targets_due"
            ),
            models.Index(fields=["id"], condition=models.Q(state="running"), name="targets_running"),
            models.Index(
                fields=["campaign", "id"], condition=models.Q(owes_notice=True), name="targets_owing_notice"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.deployment_id}: {self.state}"


class Affected(models.Model):
    """A database that a target serves: its own, and on a shared deployment each sandbox."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="affected", db_index=False)
    target = models.ForeignKey(Target, models.CASCADE, related_name="affected", db_index=False)
    database = models.ForeignKey(Database, models.CASCADE, related_name="+")
    # Who is told. Nobody, for a shared deployment's own database.
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="+")

    class Meta:
        verbose_name_plural = "affected"
        constraints = [models.UniqueConstraint(fields=["target", "database"], name="affected_once")]
        indexes = [models.Index(fields=["campaign", "id"], name="affected_in_order")]

    def __str__(self) -> str:
        return str(self.database_id)
