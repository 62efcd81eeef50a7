"""A database's MongoDB users. These rows are the source of truth, and MongoDB is updated to match."""

from typing import Any

from django.db import models
from django.utils import timezone

from controlplane.encryption import EncryptedTextField
from provisioning.domain import usernames
from provisioning.domain.grants import Grant
from provisioning.domain.usernames import Account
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
    # Empty for one that was brought, and for an old one that a restore of the control plane has lost.
    password = EncryptedTextField()
    # Set for a user that a migration brought: what it logs in as, and its SCRAM credentials as JSON.
    # Its `username` is then only our name for it.
    login_name = models.CharField(max_length=256, blank=True, default="", db_default="")
    auth_source = models.CharField(max_length=64, blank=True, default="", db_default="")
    credentials = EncryptedTextField(blank=True, default="")
    rights = models.CharField(max_length=20, choices=Rights, default=Rights.READ_WRITE)
    databases = models.JSONField(default=list, db_default=[], help_text='Names or "*". Empty for its own.')
    # See `Grant`.
    read_databases = models.JSONField(default=list, db_default=[])
    is_plain = models.BooleanField(default=False, db_default=False)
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
        return self.login_name or self.username

    @property
    def is_brought(self) -> bool:
        return bool(self.login_name)

    @property
    def is_lost(self) -> bool:
        """Whether only MongoDB has what it takes to make this user."""
        return not (self.password or self.is_brought)

    @property
    def account(self) -> Account:
        return Account(self.auth_source or self.database.namespace, str(self))

    @property
    def name(self) -> str:
        return usernames.name_in(self.username)

    @property
    def grant(self) -> Grant:
        writes, is_admin = self.rights != Rights.READ, self.rights == Rights.ADMIN
        return Grant(writes, is_admin, tuple(self.databases), tuple(self.read_databases), self.is_plain)

    @staticmethod
    def fields_for(grant: Grant) -> dict[str, Any]:
        return {
            "rights": Rights.ADMIN if grant.is_admin else Rights.READ_WRITE if grant.writes else Rights.READ,
            "databases": list(grant.databases),
            "read_databases": list(grant.reads),
            "is_plain": grant.is_plain,
        }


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
