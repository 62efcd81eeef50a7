import uuid

from django.conf import settings
from django.db import models

from controlplane.accounts.models.teams import Role, Team


class Invitation(models.Model):
    """An offer of a role to one address. The row goes when it is accepted or revoked."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey(Team, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    role = models.CharField(max_length=10, choices=Role)
    invited_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "email"], name="one_invitation_per_address")]

    def __str__(self) -> str:
        return f"{self.email} is invited to {self.team}"
