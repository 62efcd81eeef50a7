"""Backups, their schedules, and the oplog slices for point-in-time restores."""

import uuid
from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from controlplane.accounts.models import Team
from controlplane.encryption import EncryptedTextField
from controlplane.times.moments import shown
from provisioning.domain import cluster
from provisioning.models.databases import Database
from provisioning.models.operations import Operation

# A backup that is due needs time to run. The alert waits as long by default.
LATE_AFTER = timedelta(hours=1)


def first_backup_time() -> datetime:
    """Returns when a new database is first backed up. Not at once: it is still empty, or being filled."""
    return timezone.now() + timedelta(seconds=settings.FIRST_BACKUP_SECONDS)


class BackupKey(models.Model):
    """The one key to the backup store."""

    secret = EncryptedTextField()
    shown_at = models.DateTimeField(null=True, help_text="When the operator was told to keep it elsewhere.")
    confirmed_at = models.DateTimeField(null=True, help_text="When the operator gave that copy back.")

    def __str__(self) -> str:
        return "the backup key"


class BackupPolicyQuerySet(models.QuerySet["BackupPolicy"]):
    def late(self) -> "BackupPolicyQuerySet":
        """Selects those of running databases whose scheduled backup should have succeeded by now."""
        is_running = models.Exists(Database.objects.ready().filter(pk=models.OuterRef("database")))
        return self.filter(is_running, backup_due_at__lt=timezone.now() - LATE_AFTER)


class BackupPolicy(models.Model):
    database = models.OneToOneField(Database, models.CASCADE, primary_key=True, related_name="backup_policy")
    every_hours = models.PositiveIntegerField(default=24, help_text="0 turns the schedule off.")
    keep_days = models.PositiveIntegerField(default=7, help_text="The newest backup is kept for longer.")
    point_in_time = models.BooleanField(
        default=True, help_text="Capture a replica set's oplog, for point-in-time restore."
    )
    drill_every_days = models.PositiveIntegerField(default=7, help_text="0 turns test restores off.")

    # When the scheduler next starts a backup. After a failure, that is later than `backup_due_at`.
    next_backup_at = models.DateTimeField(null=True, default=first_backup_time, db_index=True)
    backup_due_at = models.DateTimeField(null=True, default=first_backup_time)
    next_drill_at = models.DateTimeField(null=True, default=first_backup_time, db_index=True)
    proven_at = models.DateTimeField(
        null=True,
        help_text="The last successful test restore of any backup, even one that has expired since.",
    )
    # The oplog position from which capture continues, or null while capture is off.
    position = models.BigIntegerField(null=True, db_index=True)
    # A cluster has one for each part, and `position` is the earliest.
    part_positions = models.JSONField(default=dict, db_default={})
    chain = models.BigIntegerField(null=True)
    captured_at = models.DateTimeField(null=True)
    hole_found_at = models.DateTimeField(null=True)

    objects = BackupPolicyQuerySet.as_manager()

    def __str__(self) -> str:
        return str(self.database)


class Occasion(models.TextChoices):
    REQUESTED = "requested", "On request"
    SCHEDULED = "scheduled", "Scheduled"
    BEFORE_CHANGE = "before_change", "Before a change"
    BEFORE_COPY = "before_copy", "For a clone or rehearsal"
    BEFORE_SWITCH = "before_switch", "Replaced at a switchover"
    BEFORE_DELETE = "before_delete", "Final, at deletion"


class BackupState(models.TextChoices):
    TAKING = "taking"
    GOOD = "good"
    # Its files are to be removed. Only a good one is ever listed.
    DISCARDED = "discarded"


class BackupQuerySet(models.QuerySet["Backup"]):
    def good(self) -> "BackupQuerySet":
        return self.filter(state=BackupState.GOOD, part="")

    def discard(self) -> None:
        """Marks them for removal, with their parts."""
        ids = list(self.values_list("pk", flat=True))
        Backup.objects.filter(models.Q(pk__in=ids) | models.Q(whole__in=ids)).update(
            state=BackupState.DISCARDED
        )

    def sound(self) -> "BackupQuerySet":
        return self.good().filter(is_damaged=False)


class Backup(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="backups")
    database = models.ForeignKey(Database, models.PROTECT, related_name="backups")
    operation = models.ForeignKey(Operation, models.PROTECT, related_name="backups")
    occasion = models.CharField(max_length=20, choices=Occasion)
    state = models.CharField(max_length=20, choices=BackupState, default=BackupState.TAKING)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    kept_until = models.DateTimeField(null=True)

    # Of one part of a cluster. It is never listed, and belongs to the backup `whole`, which has no files.
    part = models.CharField(max_length=20, blank=True, default="", db_default="")
    whole = models.UUIDField(null=True, db_index=True)
    # The name, SHA-256 and last position of each oplog slice that leads a part past its whole's position.
    oplog = models.JSONField(default=list, db_default=[])

    # The version and settings that mongod needs to open the files.
    version = models.CharField(max_length=40)
    fcv = models.CharField(max_length=10, blank=True)
    options = models.JSONField(default=dict)
    is_replicated = models.BooleanField()

    member = models.CharField(max_length=270, blank=True, help_text="The member whose files were copied.")
    consistent_at = models.DateTimeField(null=True, help_text="The moment whose data it holds.")
    # An oplog position at or just before its last entry. Null for a standalone or a stopped member.
    position = models.BigIntegerField(null=True)
    locked_seconds = models.FloatField(default=0, help_text="0, unless it is of format 1.")
    collections = models.JSONField(default=dict, help_text="What a restore has to find.")
    shard_keys = models.JSONField(null=True, help_text="By collection. Null unless it is a cluster's.")
    file_bytes = models.BigIntegerField(default=0)
    stored_bytes = models.BigIntegerField(default=0, help_text="The bytes that it added to the backup store.")
    # The folder of its restic repository in the store. Empty for format 1, whose parts are in `folder`.
    repository = models.CharField(max_length=200, blank=True, default="", db_default="")
    # Damage was found in that repository, so no later backup may share its data.
    is_repository_closed = models.BooleanField(default=False, db_default=False)
    sha256 = models.CharField(
        max_length=64, blank=True, help_text="Its restic snapshot's id, or in format 1 that of SHA256SUMS."
    )

    proven_at = models.DateTimeField(null=True, help_text="When it last passed a test restore.")
    is_damaged = models.BooleanField(default=False, help_text="It failed the checks of a test restore.")
    download = models.JSONField(null=True)

    objects = BackupQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]

    def __str__(self) -> str:
        assert self.consistent_at
        return shown(self.consistent_at)

    @property
    def folder(self) -> str:
        return f"{self.database_id}/backups/{self.pk}"

    @property
    def has_parts(self) -> bool:
        """In format 1, a cluster's backup is the files of one standalone instead."""
        return self.shard_keys is not None and self.is_replicated

    @property
    def parts(self) -> list["Backup"]:
        """The backups of a cluster's parts, the config servers' first."""
        rows = Backup.objects.filter(whole=self.pk).exclude(state=BackupState.DISCARDED)
        found = {row.part: row for row in rows} if self.has_parts else {}
        return [found[name] for name in cluster.in_order(found)]

    @property
    def listed(self) -> "Backup":
        """The backup that customers see: this one, or the cluster's that it is a part of."""
        return Backup.objects.get(pk=self.whole) if self.whole else self


class OplogSlice(models.Model):
    """Stored oplog entries that follow `after`, up to `last`. A position is a timestamp as one number."""

    database = models.ForeignKey(Database, models.PROTECT, related_name="oplog_slices")
    part = models.CharField(max_length=20, blank=True, default="", db_default="")
    after = models.BigIntegerField()
    last = models.BigIntegerField()
    last_at = models.DateTimeField()
    # The position where this run of slices without a gap began. All of them share it.
    chain = models.BigIntegerField()
    name = models.CharField(max_length=200)
    stored_bytes = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)
    is_damaged = models.BooleanField(
        default=False, db_default=False, help_text="A test restore could not replay it."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["database", "part", "last"], name="one_slice_per_part_position")
        ]

    def __str__(self) -> str:
        return self.name
