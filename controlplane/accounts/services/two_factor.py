"""Who must use two-factor login, and what follows a change to it. django-allauth checks the factors."""

import secrets
from typing import Any

from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth import update_session_auth_hash
from django.db import transaction
from django.db.models import Exists, IntegerField, OuterRef, QuerySet
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.http import HttpRequest
from django.urls import reverse

from controlplane.accounts import access, ways_in
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Membership, Team, TwoFactorSecret, User
from controlplane.accounts.services.teams import lock
from controlplane.prepared import prepared
from controlplane.refusals import Conflict, Forbidden

Type = Authenticator.Type


def factors() -> QuerySet:
    """Returns what makes a login ask for a second step. Recovery codes alone do not."""
    return Authenticator.objects.exclude(type=Type.RECOVERY_CODES)


def is_lacking(user: User) -> bool:
    """Returns whether one factor is enough to log in as this user."""
    return ways_in.has_one_factor_way(user) and not factors().filter(user=user).exists()


@prepared(IntegerField())
def teams_requiring(user_id: Any) -> QuerySet[Team]:
    return Team.objects.filter(requires_two_factor=True, memberships__user=user_id)


def is_required_of(user: User) -> bool:
    return settings.REQUIRE_TWO_FACTOR or bool(teams_requiring(user.pk))


def is_overdue(user: User) -> bool:
    """Returns whether the user must set it up before anything else. Every request asks."""
    return not user.is_service_account and is_required_of(user) and is_lacking(user)


def rests_on_provider(user: User) -> bool:
    """Returns whether the user meets a requirement only by the identity provider's second factor."""
    return (
        settings.OIDC_HAS_TWO_FACTOR
        and is_required_of(user)
        and ways_in.has_identity(user)
        and not ways_in.has_one_factor_way(user)
        and not factors().filter(user=user).exists()
    )


def require_for_token(user: User) -> None:
    if is_overdue(user):
        page = settings.PUBLIC_URL + reverse("mfa_index")
        raise Forbidden(
            "two_factor_required", f"This token works once its user has set up two-factor login, at {page}"
        )


def with_status(memberships: QuerySet[Membership]) -> QuerySet[Membership]:
    """Annotates each membership with `has_two_factor`."""
    return memberships.annotate(has_two_factor=Exists(factors().filter(user=OuterRef("user"))))


@transaction.atomic
def set_required(actor: User, team: Team, is_required: bool) -> None:
    was_required = lock(team).requires_two_factor
    access.require_manager(actor, team)
    if is_required and not was_required and is_lacking(actor):
        message = "Set up two-factor login for yourself first, under Account."
        raise Conflict("two_factor_missing", message, field="requires_two_factor")
    team.requires_two_factor = is_required
    if is_required != was_required:
        team.save(update_fields=["requires_two_factor"])
        message = f"Made two-factor login {'required' if is_required else 'optional'} in the team."
        record_event(team, "team.two_factor_changed", message, actor)


@transaction.atomic
def reset(user: User) -> bool:
    """Removes every factor, as after a lost device, and returns whether there was one."""
    removed, _ = Authenticator.objects.filter(user=user).delete()
    if settings.OIDC_HAS_TWO_FACTOR:
        removed += ways_in.identities().filter(user=user).delete()[0]
    if removed:
        _end_sessions(user)
        record_event(
            None, "two_factor.reset", f"Turned off two-factor login for {user}, from the command line."
        )
    return bool(removed)


def _end_sessions(user: User) -> None:
    user.session_salt = secrets.token_hex(16)
    user.save(update_fields=["session_salt"])


@receiver([signals.authenticator_added, signals.authenticator_removed])
def _changed(signal: Any, request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Type.RECOVERY_CODES:
        return
    verb = "added" if signal is signals.authenticator_added else "removed"
    factor = "an authenticator app" if authenticator.type == Type.TOTP else f"the passkey {authenticator}"
    record_event(None, f"two_factor.{verb}", f"{verb.capitalize()} {factor}.", user)
    # Another session may have begun with the password alone, or be on the lost device.
    _end_sessions(user)
    update_session_auth_hash(request, user)


@receiver(signals.authenticator_reset)
def _codes_replaced(user: User, **_: Any) -> None:
    record_event(None, "two_factor.codes_replaced", "Replaced their recovery codes.", user)


@receiver(signals.authenticator_used)
def _used(user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Type.RECOVERY_CODES:
        record_event(None, "two_factor.code_used", "Used a recovery code.", user)


@receiver(post_delete, sender=Authenticator)
def _delete_secret(instance: Authenticator, **_: Any) -> None:
    TwoFactorSecret.objects.filter(pk=instance.data.get("secret") or instance.data.get("seed")).delete()
