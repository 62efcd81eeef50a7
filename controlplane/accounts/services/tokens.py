from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import ApiToken, User
from controlplane.accounts.services.names import clean_name

DEFAULT_DAYS = 90
MOST_DAYS = 365


def live_tokens(user: User) -> QuerySet[ApiToken]:
    return ApiToken.objects.filter(user=user, expiry__gt=timezone.now()).order_by("-created")


@transaction.atomic
def create_token(user: User, name: str, days: int = DEFAULT_DAYS) -> str:
    """Creates an API token and returns its secret, which is not stored."""
    token, secret = ApiToken.objects.create(user=user, expiry=timedelta(days=days), name=clean_name(name))
    record_event(None, "token.created", f"Created the API token {token}.", user)
    return secret


@transaction.atomic
def revoke_token(token: ApiToken) -> None:
    record_event(None, "token.revoked", f"Revoked the API token {token}.", token.user)
    token.delete()
