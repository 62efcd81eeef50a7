from typing import Any

from django.db.models import CharField, DateTimeField, Exists, OuterRef, QuerySet
from django.utils import timezone
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from knox.auth import TokenAuthentication
from knox.crypto import hash_token
from rest_framework.exceptions import AuthenticationFailed

from controlplane.accounts.models import ApiToken
from controlplane.accounts.services import two_factor
from controlplane.prepared import prepared
from controlplane.text import bare


@prepared(CharField(), DateTimeField())
def _token_with(digest: Any, now: Any) -> QuerySet[ApiToken]:
    expired = ApiToken.objects.filter(user=OuterRef("user"), expiry__lt=now)
    return ApiToken.objects.filter(digest=digest).select_related("user").annotate(any_expired=Exists(expired))


class BearerToken(TokenAuthentication):
    """Authenticates a token as people paste it, with one query. It deletes its user's expired tokens."""

    def authenticate_credentials(self, token: bytes) -> Any:
        now = timezone.now()
        for found in _token_with(hash_token(bare(token.decode(errors="replace"))), now):
            if found.any_expired:
                ApiToken.objects.filter(user=found.user, expiry__lt=now).delete()
            if found.user.is_active and (found.expiry is None or found.expiry >= now):
                return found.user, found
        message = "This token is wrong, expired or revoked. Make a new one on the API tokens page."
        raise AuthenticationFailed(message)

    def authenticate(self, request: Any) -> Any:
        if authenticated := super().authenticate(request):
            two_factor.require_for_token(authenticated[0])
        return authenticated


class BearerTokenScheme(OpenApiAuthenticationExtension):
    """Declares the token in the API schema, so that the reference adds "Bearer" to a pasted token."""

    target_class = BearerToken
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
