"""Operations, which are durable background work, and their timelines."""

import uuid
from typing import Any

from django.db import models
from django.utils import timezone

from controlplane import runbook
from controlplane.accounts.models import Team, User
from controlplane.encryption import EncryptedTextField
from provisioning.models.databases import Database
from provisioning.models.deployments import Deployment


class OperationKind(models.TextChoices):
    CREATE = "create", "Create"
    CHANGE_VERSION = "change_version", "Change version"
    FINALIZE_VERSION = "finalize_version", "Finalize version"
    RESTART = "restart", "Restart"
    STEP_DOWN = "step_down", "Step down"
    PAUSE = "pause", "Pause database"
    RESUME = "resume", "Resume database"
    DELETE = "delete", "Delete"
    BACKUP = "backup", "Back up"
    RESTORE = "restore", "Restore"
    RESTORE_IN_PLACE = "restore_in_place", "Restore in place"
    RESTORE_COLLECTIONS = "restore_collections", "Restore collections"
    RECOVER = "recover", "Recover"
    DRILL = "drill", "Test restore"
    PREPARE_DOWNLOAD = "prepare_download", "Prepare download"
    CLONE = "clone", "Clone"
    COPY_IN = "copy_in", "Import"
    MIGRATE = "migrate", "Live migration"
    REHEARSE = "rehearse", "Rehearse"
    CONVERT = "convert", "Convert to a replica set"
    ADD_MEMBER = "add_member", "Add member"
    REMOVE_MEMBER = "remove_member", "Remove member"
    CHANGE_MEMBER = "change_member", "Change member"
    RESYNC_MEMBER = "resync_member", "Resync member"
    RESIZE_OPLOG = "resize_oplog", "Resize oplog"
    MOVE_MEMBER = "move_member", "Move member"
    CHANGE_PLAN = "change_plan", "Change plan"
    SET_OPTIONS = "set_options", "Set options"
    ADD_SHARD = "add_shard", "Add shard"
    SHARD_COLLECTION = "shard_collection", "Shard collection"
    SWITCH_BALANCER = "switch_balancer", "Switch balancer"
    BUILD_INDEX = "build_index", "Build index"
    CHANGE_TLS = "change_tls", "Change TLS"
    RESUME_EXPIRY = "resume_expiry", "Resume expiry"


class OperationState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ROLLED_BACK = "rolled_back", "Rolled back"
    CANCELLED = "cancelled"


ACTIVE = (OperationState.RUNNING, OperationState.PAUSED)
UNFINISHED = (OperationState.QUEUED, *ACTIVE)


def kind_choices() -> list[tuple[str, str]]:
    """Lists the operation kinds. As a callable, it lets a kind be added without a migration."""
    return [(kind.value, kind.label) for kind in OperationKind]


class OperationQuerySet(models.QuerySet["Operation"]):
    def active(self) -> "OperationQuerySet":
        return self.filter(state__in=ACTIVE)

    def unfinished(self) -> "OperationQuerySet":
        return self.filter(state__in=UNFINISHED)

    def holding(self, *deployments: uuid.UUID) -> "OperationQuerySet":
        return self.filter(models.Q(deployment__in=deployments) | models.Q(second_deployment__in=deployments))

    def on_members(self) -> "OperationQuerySet":
        return self.filter(is_aside=False, on_sandbox=False)


class Operation(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="operations")
    database = models.ForeignKey(Database, models.PROTECT, related_name="operations")
    deployment = models.ForeignKey(Deployment, models.PROTECT, related_name="operations")
    # Locked like `deployment`: no other operation works on its members meanwhile.
    second_deployment = models.ForeignKey(Deployment, models.PROTECT, null=True, related_name="+")
    kind = models.CharField(max_length=30, choices=kind_choices)
    title = models.CharField(max_length=200)
    params = models.JSONField(default=dict)
    # A secret input, kept out of the params, which customers read. It is erased at the end.
    secret = EncryptedTextField(blank=True, default="")
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="children")
    is_aside = models.BooleanField(default=False)
    # It waits only for others on the same database, and does not hold the shared deployment.
    on_sandbox = models.BooleanField(default=False)
    requested_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    idempotency_key = models.CharField(max_length=255, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)

    state = models.CharField(max_length=20, choices=OperationState, default=OperationState.QUEUED)
    reason = models.TextField(blank=True, help_text="Why it is waiting, or why it ended as it did.")
    checks = models.JSONField(default=list)
    impact = models.JSONField(null=True)
    result = models.JSONField(null=True)
    progress = models.JSONField(null=True, help_text="Of a copy, as last reported: follower/status.py.")
    estimate = models.JSONField(null=True, help_text="How far it is, and the time left: engine/progress.py.")
    was_refused = models.BooleanField(
        default=False, db_default=False, help_text="It failed before it had touched anything."
    )
    pause_requested = models.BooleanField(default=False)
    cancel_requested = models.BooleanField(default=False)
    asks = models.CharField(
        max_length=60,
        blank=True,
        default="",
        db_default="",
        help_text="What it waits for a person to approve.",
    )
    is_approved = models.BooleanField(default=False, db_default=False)

    # The engine's own: the step to run, its plans (engine/memory.py), and where and when to run it.
    step = models.CharField(max_length=60)
    memory = models.JSONField(default=dict)
    queue = models.CharField(max_length=60, default="operations")
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    deadline_at = models.DateTimeField(null=True)
    lease = models.UUIDField(null=True)

    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    started_at = models.DateTimeField(null=True)
    # Its last new step, new reason to wait, or wait that is seen to advance.
    progressed_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    objects = OperationQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["state", "-created_at"], name="operations_by_state")]
        constraints = [
            models.UniqueConstraint(
                fields=["deployment", "is_aside"],
                condition=models.Q(state__in=ACTIVE, on_sandbox=False),
                name="one_active_operation",
            ),
            models.UniqueConstraint(
                fields=["database", "is_aside"],
                condition=models.Q(state__in=ACTIVE, on_sandbox=True),
                name="one_active_operation_per_sandbox",
            ),
            models.UniqueConstraint(
                fields=["deployment"],
                condition=models.Q(state__in=UNFINISHED, kind=OperationKind.CHANGE_VERSION),
                name="one_unfinished_version_change",
            ),
            models.UniqueConstraint(
                fields=["requested_by", "idempotency_key"],
                condition=~models.Q(idempotency_key=""),
                name="one_operation_per_idempotency_key",
            ),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def runbook_path(self) -> str:
        """The path of its runbook section, or "" unless it failed, was rolled back or is paused."""
        if self.state in (OperationState.FAILED, OperationState.ROLLED_BACK):
            return runbook.path_to(self.get_kind_display())
        return runbook.path_to("Paused") if self.state == OperationState.PAUSED else ""

    @property
    def deployment_ids(self) -> list[uuid.UUID]:
        return [pk for pk in (self.deployment_id, self.second_deployment_id) if pk]

    @property
    def can_resume(self) -> bool:
        return self.pause_requested and not self.is_finished

    @property
    def awaiting(self) -> str | None:
        """The API's name for the action that it asks a person for, such as `cut_over`."""
        return self.asks.lower().replace(" ", "_") or None

    @property
    def is_by_copy(self) -> bool:
        """Whether it is a version change that copies the data to new members, and so restarts none."""
        return self.kind == OperationKind.CHANGE_VERSION and self.params.get("method") == "copy"

    @property
    def can_approve(self) -> bool:
        return bool(self.asks) and not self.is_approved

    def event_fields(self) -> dict[str, Any]:
        return {
            "team_id": self.team_id,
            "database_id": self.database_id,
            "operation_id": self.id,
            "data": {"operation_kind": self.kind},
        }


class StepState(models.TextChoices):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class TimelineEntry(models.Model):
    """One entry of an operation's timeline."""

    operation = models.ForeignKey(Operation, models.CASCADE, related_name="steps")
    name = models.CharField(max_length=60, help_text="The kind of step; `wait` for a wait between two.")
    title = models.TextField()
    member = models.CharField(max_length=270, blank=True, help_text="The address of the member concerned.")
    state = models.CharField(max_length=10, choices=StepState, default=StepState.RUNNING)
    detail = models.TextField(blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "provisioning_step"
        ordering = ["id"]

    def __str__(self) -> str:
        return self.title

    @property
    def seconds(self) -> float:
        return ((self.finished_at or timezone.now()) - self.started_at).total_seconds()
