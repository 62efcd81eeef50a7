from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from knox.auth import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from controlplane.text import bare


class BearerToken(TokenAuthentication):
    """Authenticates a token as people paste it. Knox alone crashes on one that is not UTF-8."""

    def authenticate_credentials(self, token: bytes) -> Any:
        pasted = bare(token.decode(errors="replace"))
        try:
            return super().authenticate_credentials(pasted.encode("unicode_escape"))
        except AuthenticationFailed:
            message = "This token is wrong, expired or revoked. Make a new one on the API tokens page."
            raise AuthenticationFailed(message) from None


class BearerTokenScheme(OpenApiAuthenticationExtension):
    """Declares the token in the API schema, so that the reference adds "Bearer" to a pasted token."""

    target_class = BearerToken
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
