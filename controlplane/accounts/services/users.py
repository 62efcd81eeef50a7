import secrets

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX, make_password
from django.db import transaction

from controlplane.accounts.addresses import clean_address
from controlplane.accounts.events import record_event
from controlplane.accounts.models import ApiToken, Invitation, User
from controlplane.accounts.services import two_factor
from controlplane.accounts.services.teams import create_own_team
from controlplane.refusals import Conflict, Forbidden

FIRST_OPERATOR = "admin@localhost"


@transaction.atomic
def ensure_user(email: str, *, operator: bool = False) -> User:
    """Gets or creates the user with this address. A new one has a team of their own, and no password yet."""
    user, is_new = User.objects.get_or_create(
        email=clean_address(email), defaults={"password": make_password(None)}
    )
    if is_new:
        create_own_team(user)
    if operator and not user.is_operator:
        _make_operator(user)
    return user


def _make_operator(user: User) -> None:
    if user.address_unproven:
        raise Conflict(
            "address_unproven",
            f"Someone signed up as {user.email} without proving that the address is theirs. "
            "Its holder can prove it with “Forgot your password?”; then try again.",
        )
    user.is_operator = True
    user.save(update_fields=["is_operator"])
    record_event(None, "operator.appointed", f"Made {user.email} an operator.")


@transaction.atomic
def first_operator() -> tuple[str, str] | None:
    """Sets up the first operator and returns their address and password, unless an operator can log in."""
    operators = User.objects.filter(is_operator=True, is_active=True)
    if operators.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exclude(password="").exists():
        return None
    user = ensure_user(FIRST_OPERATOR)
    password = secrets.token_hex(10)
    if user.address_unproven:
        reset_password(user, password)
        Authenticator.objects.filter(user=user).delete()
    user.set_password(password)
    user.is_active = True
    user.save(update_fields=["password", "is_active"])
    ensure_user(FIRST_OPERATOR, operator=True)
    return user.email, password


def register(email: str, password: str, *, is_verified: bool = False) -> User:
    """Creates a user. An existing one is never changed, not even one who has no password."""
    user, is_new = User.objects.get_or_create(
        email=email, defaults={"password": make_password(password), "address_unproven": not is_verified}
    )
    if not is_new:
        raise Conflict("email_taken", f"{email} already has an account. Log in, or reset its password.")
    return user


@transaction.atomic
def sign_up(email: str, password: str) -> User:
    user = register(email, password)
    create_own_team(user)
    return user


@transaction.atomic
def change_password(user: User, password: str) -> None:
    user.set_password(password)
    user.save(update_fields=["password"])
    record_event(None, "password.changed", "Changed their password.", user)


@transaction.atomic
def reset_password(user: User, password: str) -> None:
    """Sets the password for the address's proven holder, and revokes the account's tokens and invitations."""
    if two_factor.rests_on_provider(user):
        # Whoever has the mailbox would get in, and set up a factor of their own.
        raise Forbidden(
            "provider_is_second_factor",
            f"{settings.OIDC_NAME} is the second factor of this account, which a reset would get around. "
            "Log in with it and add an authenticator app or a passkey first, or ask an operator.",
        )
    ApiToken.objects.filter(user=user).delete()
    Invitation.objects.filter(invited_by=user).delete()
    # Single sign-on connects it again, to whoever has the address now. A second factor stays.
    SocialAccount.objects.filter(user=user).delete()
    user.set_password(password)
    user.address_unproven = False
    user.save(update_fields=["password", "address_unproven"])
    message = "Reset their password, which revoked their API tokens and open invitations."
    record_event(None, "password.reset", message, user)
