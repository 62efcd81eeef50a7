import secrets

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX, make_password
from django.db import transaction

from controlplane.accounts.addresses import clean_address
from controlplane.accounts.models import Event, User
from controlplane.accounts.services.teams import create_own_team

FIRST_OPERATOR = "admin@localhost"


@transaction.atomic
def ensure_user(email: str, *, operator: bool = False) -> User:
    """The user with this address. A new one has a team of their own, and no password yet."""
    user, is_new = User.objects.get_or_create(
        email=clean_address(email), defaults={"password": make_password(None)}
    )
    if is_new:
        create_own_team(user)
    if operator and not user.is_operator:
        user.is_operator = True
        user.save(update_fields=["is_operator"])
        Event.objects.create(kind="operator.appointed", message=f"Made {user.email} an operator.")
    return user


@transaction.atomic
def first_operator() -> tuple[str, str] | None:
    """An address and a new password, unless some operator can already log in."""
    operators = User.objects.filter(is_operator=True, is_active=True)
    if operators.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exclude(password="").exists():
        return None
    user = ensure_user(FIRST_OPERATOR, operator=True)
    password = secrets.token_hex(10)
    user.set_password(password)
    user.is_active = True
    user.save(update_fields=["password", "is_active"])
    return user.email, password
