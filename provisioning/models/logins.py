"""A database's MongoDB users. These rows are the source of truth, and MongoDB is updated to match."""

from django.db import models
from django.utils import timezone

from controlplane.encryption import EncryptedTextField
from provisioning.domain import usernames
from provisioning.domain.grants import Grant
from provisioning.models.databases import Database


class Rights(models.TextChoices):
    READ = "read", "Read"
    READ_WRITE = "read_write", "Read and write"
    ADMIN = "admin", "Admin"


class RotationState(models.IntegerChoices):
    CURRENT = 0
    # Replaced by a rotation. It works alongside its successor until it is retired.
    OLD = 1
    # MongoDB is not known to have it yet.
    NEW = 2


class DatabaseUser(models.Model):
    """One MongoDB user. MongoDB keeps one password a user, so a customer's user is two rows in a rotation."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="users")
    username = models.CharField(max_length=64)
    # Empty for an old one that a restore of the control plane has lost.
    password = EncryptedTextField()
    rights = models.CharField(max_length=20, choices=Rights, default=Rights.READ_WRITE)
    databases = models.JSONField(default=list, db_default=[], help_text='Names or "*". Empty for its own.')
    standing = models.PositiveSmallIntegerField(choices=RotationState, default=RotationState.CURRENT)
    # A successor inherits it.
    created_at = models.DateTimeField(default=timezone.now)
    # Set on a successor: how long its predecessor stays once the successor works.
    overlap = models.DurationField(null=True)
    retire_at = models.DateTimeField(null=True, db_index=True)
    allow_list = models.JSONField(default=list, db_default=[], help_text="As MongoDB last confirmed it.")
    check_at = models.DateTimeField(null=True, db_index=True, help_text="When to compare it with MongoDB.")

    class Meta:
        # Current passwords first, and of those the oldest user with the role read_write.
        ordering = ["standing", "-rights", "created_at", "id"]
        constraints = [models.UniqueConstraint(fields=["database", "username"], name="one_user_per_name")]

    def __str__(self) -> str:
        return self.username

    @property
    def name(self) -> str:
        return usernames.name_in(self.username)

    @property
    def grant(self) -> Grant:
        return Grant(self.rights != Rights.READ, self.rights == Rights.ADMIN, tuple(self.databases))


class RemovedUser(models.Model):
    """A removed user that MongoDB may still have."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="removed_users")
    username = models.CharField(max_length=64)
    is_dropped = models.BooleanField(default=False, help_text="It waits only for the second look.")
    check_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.username


class UserInventory(models.Model):
    """Marks a database whose users come from an archive, until they have been compared with MongoDB's."""

    database = models.OneToOneField(Database, models.CASCADE, primary_key=True, related_name="+")
    # Retirements and removals that were pending in the archive. They wait for the comparison.
    retirements = models.JSONField(default=dict, help_text="The time of each, by username.")
    removals = models.JSONField(default=list, help_text="Usernames.")
    due_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return str(self.pk)
