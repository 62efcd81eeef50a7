"""What was ordered through Heroku, and who has come from there."""

from typing import Any

from django.db import models
from django.utils import timezone

from controlplane.accounts.models import User
from controlplane.encryption import EncryptedTextField
from provisioning.models import Database


class ResourceState(models.TextChoices):
    PROVISIONING = "provisioning"
    PROVISIONED = "provisioned"
    DEPROVISIONED = "deprovisioned"


class AppTls(models.TextChoices):
    """How an app connects, going by the string that it has."""

    WITHOUT = "without"
    PUBLIC = "public"
    WITH_FILE = "with_file"


class HerokuResourceQuerySet(models.QuerySet["HerokuResource"]):
    def live(self) -> "HerokuResourceQuerySet":
        return self.exclude(state=ResourceState.DEPROVISIONED)

    def without_secrets(self) -> "HerokuResourceQuerySet":
        return self.defer("grant", "access_token", "refresh_token")


class HerokuResource(models.Model):
    """One installed add-on. The row stays for good, so that a late provision finds it and makes nothing."""

    id = models.UUIDField(primary_key=True, editable=False, help_text="Heroku's.")
    name = models.CharField(max_length=64, blank=True)
    region = models.CharField(max_length=80, blank=True)
    plan = models.CharField(max_length=50, blank=True, help_text="The one that Heroku bills.")
    # None if the deprovision came first. It has a team of its own.
    database = models.OneToOneField(Database, models.PROTECT, null=True, related_name="heroku_resource")
    state = models.CharField(max_length=20, choices=ResourceState, default=ResourceState.PROVISIONING)
    contacts = models.JSONField(default=list, help_text="The addresses of those who own the app.")
    reviewed_at = models.DateTimeField(null=True)

    grant = EncryptedTextField(blank=True)
    grant_expires_at = models.DateTimeField(null=True)
    access_token = EncryptedTextField(blank=True)
    access_expires_at = models.DateTimeField(null=True)
    refresh_token = EncryptedTextField(blank=True)

    # Of the connection string that Heroku is known to have. Empty while that is in doubt.
    pushed_digest = models.CharField(max_length=64, blank=True)
    app_tls = models.CharField(max_length=20, choices=AppTls, blank=True)
    pushed_at = models.DateTimeField(null=True)
    compared_at = models.DateTimeField(default=timezone.now)
    # When to look next; while a worker holds it, when the lease ends.
    due_at = models.DateTimeField(null=True, db_index=True)
    lease = models.UUIDField(null=True)
    attempts = models.PositiveIntegerField(default=0, help_text="Failures in a row.")
    problem = models.TextField(blank=True)
    failing_since = models.DateTimeField(null=True, db_index=True)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    objects = HerokuResourceQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["state", "compared_at"], name="heroku_resources_to_compare")]

    def __str__(self) -> str:
        return self.name or str(self.pk)

    def event_fields(self) -> dict[str, Any]:
        team_id = self.database.team_id if self.database else None
        return {"team_id": team_id, "database_id": self.database_id, "data": {"resource": str(self.pk)}}


class HerokuNudge(models.Model):
    """A request to reconcile a resource. It is a row of its own, so that writing it takes no lock."""

    resource = models.ForeignKey(HerokuResource, models.CASCADE, related_name="nudges")

    def __str__(self) -> str:
        return str(self.resource_id)


class HerokuVisitor(models.Model):
    """A person at one resource. The user is made for this alone, and has neither password nor mailbox."""

    resource = models.ForeignKey(HerokuResource, models.CASCADE, related_name="visitors")
    email = models.EmailField(blank=True, help_text="Empty unless Heroku vouched for it.")
    user = models.OneToOneField(User, models.CASCADE, related_name="heroku_visitor")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["resource", "email"], name="one_visitor_per_address")]

    def __str__(self) -> str:
        return self.email or "Someone"


class HerokuSignOn(models.Model):
    """A token that has been used. Resource and timestamp determine it."""

    resource = models.ForeignKey(HerokuResource, models.CASCADE, related_name="sign_ons")
    timestamp = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["resource", "timestamp"], name="one_use_per_sign_on")]

    def __str__(self) -> str:
        return str(self.timestamp)
