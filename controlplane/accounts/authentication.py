from typing import Any

from knox.auth import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from controlplane.text import bare


class BearerToken(TokenAuthentication):
    """Knox, for tokens as people paste them. Alone, it crashes on one that is not UTF-8."""

    def authenticate_credentials(self, token: bytes) -> Any:
        pasted = bare(token.decode(errors="replace"))
        try:
            return super().authenticate_credentials(pasted.encode("unicode_escape"))
        except AuthenticationFailed:
            message = "This token is wrong, expired or revoked. Make a new one on the API tokens page."
            raise AuthenticationFailed(message) from None
