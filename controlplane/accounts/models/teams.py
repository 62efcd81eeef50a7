import uuid
from typing import Any, Self

from django.conf import settings
from django.db import models

from controlplane.times.names import NamedAsTyped


class Role(models.TextChoices):
    VIEWER = "viewer"
    MEMBER = "member"
    OWNER = "owner"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class Team(NamedAsTyped, models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=80)
    database_limit = models.PositiveIntegerField(null=True, default=100, help_text="Null is no limit.")
    requires_two_factor = models.BooleanField(
        default=False, help_text="Its people must use two-factor login."
    )
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [models.Index(fields=["name", "id"], name="teams_by_name")]

    def __str__(self) -> str:
        return self.name

    def event_fields(self) -> dict[str, Any]:
        return {"team_id": self.pk}


class MembershipQuerySet(models.QuerySet["Membership"]):
    def of_people(self) -> Self:
        return self.filter(user__service_name="")

    def of_service_accounts(self) -> Self:
        return self.exclude(user__service_name="")


class Membership(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = MembershipQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_role_per_team")]

    def __str__(self) -> str:
        return f"{self.user} is {self.role} of {self.team}"


class SuspendedMembership(models.Model):
    """A membership from an archive, possibly ended since. It grants nothing until it is reinstated."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="suspended_memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    role = models.CharField(max_length=10, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_suspension_per_team")]

    def __str__(self) -> str:
        return f"{self.user}, {self.role} of {self.team}"
