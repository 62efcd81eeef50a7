"""Invitations to a team. Joining takes both the secret link and an account with the invited address."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone

from controlplane.accounts import access
from controlplane.accounts.addresses import clean_address
from controlplane.accounts.events import record_event
from controlplane.accounts.mail import Mailing, send_invitation
from controlplane.accounts.models import Event, Invitation, Membership, Role, Team, User
from controlplane.accounts.services.teams import lock
from controlplane.accounts.services.users import register
from controlplane.pool import MAIL, take_slot
from controlplane.refusals import Busy, Conflict, NotFound

LIFETIME = timedelta(days=7)
MOST_PER_HOUR = 50


class InvalidInvitation(NotFound):
    def __init__(self) -> None:
        super().__init__(
            "dead_invitation",
            "This invitation has expired, was revoked or has been used. Ask for a new one.",
        )


@dataclass(frozen=True)
class IssuedInvitation:
    """A new invitation with its link, which is not stored."""

    invitation: Invitation
    link: str
    mail: Mailing


def open_invitations() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now()).select_related("team", "invited_by")


def invite(actor: User, team: Team, email: str, role: Role) -> IssuedInvitation:
    """Creates and mails an invitation. An earlier one to the same address stops working."""
    take_slot(team.pk, MAIL)
    secret = secrets.token_hex(24)
    invitation = _create(actor, team, email, role, digest_of(secret))
    link = settings.PUBLIC_URL + reverse("accounts:invitation", args=[secret])
    return IssuedInvitation(invitation, link, send_invitation(invitation, link))


@transaction.atomic
def _create(actor: User, team: Team, email: str, role: Role, digest: str) -> Invitation:
    lock(team)
    access.require_manager(actor, team)
    address = clean_address(email)
    if team.memberships.filter(user__email=address).exists():
        raise Conflict("already_in_team", f"{address} is already in {team}.", field="email")
    _limit_rate(actor)
    team.invitations.filter(email=address).delete()
    message = f"Invited {address} as {role}."
    record_event(team, "invitation.created", message, actor)
    return team.invitations.create(
        email=address, role=role, invited_by=actor, digest=digest, expires_at=timezone.now() + LIFETIME
    )


def _limit_rate(actor: User) -> None:
    recent = Event.objects.filter(actor=actor, created_at__gt=timezone.now() - timedelta(hours=1))
    if recent.filter(kind="invitation.created").count() >= MOST_PER_HOUR:
        message = f"You can send {MOST_PER_HOUR} invitations in an hour. Try again later."
        raise Busy("too_many_invitations", message)


@transaction.atomic
def revoke(actor: User, team: Team, invitation_id: UUID) -> None:
    lock(team)
    access.require_manager(actor, team)
    invitation = get_object_or_404(team.invitations, pk=invitation_id)
    invitation.delete()
    message = f"Revoked the invitation of {invitation.email}."
    record_event(team, "invitation.revoked", message, actor)


def find(secret: str) -> Invitation:
    if invitation := open_invitations().filter(digest=digest_of(secret)).first():
        return invitation
    raise InvalidInvitation


@transaction.atomic
def accept(user: User, invitation: Invitation) -> None:
    if user.email != invitation.email:
        raise PermissionDenied(f"This invitation is for {invitation.email}, and you are {user.email}.")
    lock(invitation.team)
    taken, _ = Invitation.objects.filter(pk=invitation.pk).delete()
    if not taken:
        raise InvalidInvitation
    Membership.objects.get_or_create(team=invitation.team, user=user, defaults={"role": invitation.role})
    message = f"Joined the team as {invitation.role}."
    record_event(invitation.team, "invitation.accepted", message, user)


@transaction.atomic
def accept_as_new_user(invitation: Invitation, password: str) -> User:
    # The inviter has seen the link too, so it proves the address only if they are an operator.
    user = register(invitation.email, password, is_verified=invitation.invited_by.is_operator)
    accept(user, invitation)
    return user


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
