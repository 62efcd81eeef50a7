"""Service accounts. Each is a user with tokens and no password, whose one membership holds its role."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models import Prefetch, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.utils.text import slugify

from controlplane.accounts import access
from controlplane.accounts.addresses import SERVICE_DOMAIN
from controlplane.accounts.events import record_event
from controlplane.accounts.models import ApiToken, Membership, Role, Team, User
from controlplane.accounts.services import teams
from controlplane.accounts.services.names import clean_name
from controlplane.accounts.services.tokens import DEFAULT_DAYS, live_tokens
from controlplane.refusals import Conflict
from controlplane.times.moments import shown

MOST_PER_TEAM = 50
MOST_TOKENS = 10


@dataclass(frozen=True)
class IssuedToken:
    """A new token with its secret, which is not stored."""

    token: ApiToken
    secret: str


def of_team(team: Team) -> QuerySet[Membership]:
    """Returns the memberships of a team's service accounts. Each user has its `live_tokens`."""
    live = ApiToken.objects.filter(expiry__gt=timezone.now()).order_by("-created")
    accounts = team.memberships.of_service_accounts().select_related("user")
    return accounts.prefetch_related(Prefetch("user__auth_token_set", live, to_attr="live_tokens"))


def find(team: Team, account_id: int) -> Membership:
    return get_object_or_404(of_team(team), user__in=User.objects.filter(pk=account_id))


@transaction.atomic
def create(actor: User, team: Team, name: str, role: Role, days: int = DEFAULT_DAYS) -> IssuedToken:
    """Creates a service account and returns its first token."""
    _lock(actor, team)
    name = clean_name(name)
    _require_room(team, name)
    # Readable wherever the API gives an address, as in an operation's `requested_by`.
    address = f"{slugify(name)[:60] or 'account'}@{secrets.token_hex(6)}.{SERVICE_DOMAIN}"
    account = User.objects.create(email=address, service_name=name, password=make_password(None))
    Membership.objects.create(team=team, user=account, role=role)
    record_event(team, "service_account.created", f"Created the service account {name}, as {role}.", actor)
    return _issue(actor, team, account, days)


def _require_room(team: Team, name: str) -> None:
    names = [
        taken.casefold()
        for rows in (team.memberships, team.suspended_memberships)
        for taken in rows.exclude(user__service_name="").values_list("user__service_name", flat=True)
    ]
    if name.casefold() in names:
        raise Conflict("name_taken", f"{team} already has a service account called {name}.", field="name")
    if len(names) >= MOST_PER_TEAM:
        message = f"A team can have {MOST_PER_TEAM} service accounts. Delete one first."
        raise Conflict("too_many_service_accounts", message)


@transaction.atomic
def change_role(actor: User, team: Team, account_id: int, role: Role) -> Membership:
    _lock(actor, team)
    return teams.set_role(actor, find(team, account_id), role)


@transaction.atomic
def delete(actor: User, team: Team, account_id: int) -> None:
    """Ends a service account. Its user stays, switched off, for the audit log to name."""
    _lock(actor, team)
    membership = find(team, account_id)
    account = membership.user
    membership.delete()
    ApiToken.objects.filter(user=account).delete()
    account.is_active = False
    account.save(update_fields=["is_active"])
    record_event(
        team, "service_account.deleted", f"Deleted the service account {account.service_name}.", actor
    )


@transaction.atomic
def add_token(actor: User, team: Team, account_id: int, days: int = DEFAULT_DAYS) -> IssuedToken:
    """Creates a further token. The others keep working, so that a rotation interrupts nothing."""
    _lock(actor, team)
    account = find(team, account_id).user
    if live_tokens(account).count() >= MOST_TOKENS:
        raise Conflict(
            "too_many_tokens", f"A service account can have {MOST_TOKENS} tokens. Revoke one first."
        )
    return _issue(actor, team, account, days)


@transaction.atomic
def revoke_token(actor: User, team: Team, account_id: int, token_id: UUID) -> None:
    _lock(actor, team)
    account = find(team, account_id).user
    token = get_object_or_404(live_tokens(account), id=token_id)
    message = f"Revoked a token of the service account {account.service_name}, {_term(token)}."
    record_event(team, "service_account.token_revoked", message, actor)
    token.delete()


def _issue(actor: User, team: Team, account: User, days: int) -> IssuedToken:
    name = account.service_name
    token, secret = ApiToken.objects.create(user=account, expiry=timedelta(days=days), name=name)
    message = f"Created a token of the service account {name}, {_term(token)}."
    record_event(team, "service_account.token_created", message, actor)
    return IssuedToken(token, secret)


def _term(token: ApiToken) -> str:
    return f"valid from {shown(token.created, 'minutes')} until {shown(token.expiry, 'minutes')}"


def _lock(actor: User, team: Team) -> None:
    teams.lock(team)
    access.require_manager(actor, team)
