"""Reinstates or removes the memberships that a restore of the control plane has suspended."""

from typing import Any

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Membership, SuspendedMembership, Team, User
from controlplane.accounts.services.teams import lock


@transaction.atomic
def readmit(actor: User | None, team: Team, user_id: int) -> None:
    """Reinstates a suspended membership. `actor` is None on the command line."""
    if row := _lock_suspended(actor, team, user_id):
        Membership.objects.create(team=team, user=row.user, role=row.role)
        message = f"Readmitted {row.user} as {row.role}, after a restore of the control plane."
        record_event(team, "team.member_readmitted", message, actor)


@transaction.atomic
def dismiss(actor: User, team: Team, user_id: int) -> None:
    if row := _lock_suspended(actor, team, user_id):
        row.delete()
        message = f"Removed the suspended teammate {row.user} from the team."
        record_event(team, "team.member_removed", message, actor)


def _lock_suspended(actor: User | None, team: Team, user_id: int) -> SuspendedMembership | None:
    lock(team)
    if actor:
        access.require_manager(actor, team)
    return team.suspended_memberships.filter(user__in=User.objects.filter(pk=user_id)).first()


@receiver(post_save, sender=Membership)
def _delete_suspended(instance: Membership, created: bool, **_: Any) -> None:
    """Deletes a new teammate's suspended membership, which could readmit them after a later removal."""
    if created:
        SuspendedMembership.objects.filter(team=instance.team_id, user=instance.user_id).delete()
