from typing import Any

from django.conf import settings
from django.http import HttpRequest


def single_sign_on(request: HttpRequest) -> dict[str, Any]:
    return {"sso": settings.OIDC_ISSUER and {"name": settings.OIDC_NAME, "is_only_way": settings.OIDC_ONLY}}
