"""Finds or creates the user whom the identity provider vouches for."""

from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction

from controlplane.accounts.addresses import clean_address
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.accounts.services.invitations import open_invitations
from controlplane.accounts.services.users import ensure_user
from controlplane.accounts.ways_in import identities
from controlplane.refusals import Forbidden

Claims = dict[str, Any]
# Of the first operator, Heroku's visitors and service accounts. No provider can have verified one.
RESERVED_DOMAINS = ("@localhost", ".invalid")


@transaction.atomic
def user_for(id_token: Claims, userinfo: Claims, logged_in: User | None = None) -> User:
    """Returns the user with this subject. At its first login, the verified address decides who that is."""
    subject = id_token.get("sub")
    if not subject or userinfo.get("sub", subject) != subject:
        raise Forbidden("invalid_identity", "The provider sent no ID token, or one for another user.")
    if known := identities().filter(uid=subject).first():
        return known.user
    address = _verified_address(id_token, userinfo)
    user = User.objects.select_for_update(no_key=True).filter(email=address).first() or _create(address)
    if identities().filter(user=user).exclude(uid=subject).exists():
        raise Forbidden(
            "other_identity",
            f"{address} is connected to another account at the provider. "
            "“Forgot your password?” disconnects it; then try again.",
        )
    if user.address_unproven:
        _prove_address(user, logged_in)
    identities().get_or_create(provider=settings.OIDC_ISSUER, uid=subject, user=user)
    record_event(
        None, "single_sign_on.connected", f"Connected their account to {settings.OIDC_ISSUER}.", user
    )
    return user


def _verified_address(id_token: Claims, userinfo: Claims) -> str:
    sources = [claims for claims in (userinfo, id_token) if claims.get("email")]
    if not sources:
        raise Forbidden("no_email", "The provider sent no email address. It must allow the scope “email”.")
    email = sources[0]["email"]
    address = clean_address(str(email))
    # Some send it as text. It speaks only of the address that it comes with.
    said = {
        str(each["email_verified"]).lower()
        for each in sources
        if each["email"] == email and "email_verified" in each
    }
    is_verified = said == {"true"} if said else settings.OIDC_TRUST_EMAIL
    # What `clean_address` unwraps, as in `"<ada@example.com>"`, is not what the provider has verified.
    # Nor is what Unicode's lower case makes of it: the Kelvin sign becomes a k.
    is_unchanged = address.encode() == str(email).encode(errors="replace").lower()
    if not is_verified or not is_unchanged or address.endswith(RESERVED_DOMAINS):
        message = (
            f"The provider does not say that {address} is verified. Verify it there, or ask an operator."
        )
        raise Forbidden("unverified_email", message)
    return address


def _create(address: str) -> User:
    if open_invitations().filter(email=address).exists():
        # Like anyone invited, they get no team of their own. Joining still takes the link.
        return User.objects.get_or_create(email=address, defaults={"password": make_password(None)})[0]
    if settings.OPEN_SIGNUP or address.rpartition("@")[2] in settings.OIDC_SIGNUP_DOMAINS:
        return ensure_user(address)
    raise Forbidden(
        "signup_closed", f"{address} has no account here. Ask an owner of your team to invite you."
    )


def _prove_address(user: User, logged_in: User | None) -> None:
    # Whoever made the account may be someone else, who would keep its password and tokens.
    if user != logged_in:
        raise Forbidden(
            "address_unproven",
            f"{user} has an account that was made with a password. Log in with that, and connect "
            f"{settings.OIDC_NAME} under Account. Or use “Forgot your password?”, and then try again.",
        )
    user.address_unproven = False
    user.save(update_fields=["address_unproven"])
