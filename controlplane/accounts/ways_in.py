"""How a user can log in to the pages. Heroku's sign-on is not among these: Heroku checks its own users."""

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.db.models import QuerySet

from controlplane.accounts.models import User


def may_use_password(user: User) -> bool:
    # Operators have to get in while the identity provider is down.
    return user.is_operator or not settings.OIDC_ONLY


def identities() -> QuerySet:
    """Returns the links between users and the present provider. Another issuer's subjects mean nothing."""
    return SocialAccount.objects.filter(provider=settings.OIDC_ISSUER)


def has_identity(user: User) -> bool:
    return bool(settings.OIDC_ISSUER) and identities().filter(user=user).exists()


def has_one_factor_way(user: User) -> bool:
    if not has_identity(user):
        # Even where passwords no longer log in: their session may be from before that.
        return user.has_usable_password()
    return not settings.OIDC_HAS_TWO_FACTOR or (user.has_usable_password() and may_use_password(user))
