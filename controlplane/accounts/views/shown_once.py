"""Carries a new secret from a form to the page that shows it. Only the browser holds it on the way."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core import signing
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

LIFETIME_SECONDS = 120


def redirect_with(request: HttpRequest, path: str, secret: Any) -> HttpResponse:
    response = HttpResponseRedirect(path)
    response.set_cookie(
        _name(),
        signing.dumps(secret, salt=_salt(request, path)),
        max_age=LIFETIME_SECONDS,
        path=path,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


def show(request: HttpRequest, page: Callable[[Any], HttpResponse]) -> HttpResponse:
    """Calls `page` with the cookie's secret, or None, and deletes the cookie."""
    try:
        cookie = request.COOKIES.get(_name(), "")
        secret = signing.loads(cookie, salt=_salt(request, request.path), max_age=LIFETIME_SECONDS)
    except signing.BadSignature:
        return page(None)
    response = page(secret)
    response.delete_cookie(_name(), request.path, samesite="Lax")
    return response


def _name() -> str:
    return f"{settings.INSTALLATION}-once"


def _salt(request: HttpRequest, path: str) -> str:
    return f"{__name__} {request.user.pk} {path}"
