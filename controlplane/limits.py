"""How much, and how often, anyone may send: the same for pages and the API."""

import math
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.cache import caches
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from rest_framework.throttling import UserRateThrottle

# These answer programs in JSON and have limits of their own, and a health check has to work without SQL.
NO_PAGES = ("/api/", "/heroku/resources", "/alert-channels/", "/healthz")


class RequestRate(UserRateThrottle):
    """Counts by user, or by address before a login. In memory, so that refusing costs SQL nothing."""

    cache = caches["requests"]

    def get_rate(self) -> str | None:
        return f"{settings.REQUESTS_PER_MINUTE}/minute" if settings.REQUESTS_PER_MINUTE else None

    def get_cache_key(self, request: Any, view: Any) -> str | None:
        # An operator's script may go through a whole fleet.
        return None if getattr(request.user, "is_operator", False) else super().get_cache_key(request, view)


def is_too_large(request: HttpRequest) -> bool:
    """Returns whether a request is over the limit. Django's own limit leaves out uploaded files."""
    length = request.headers.get("Content-Length", "")
    return length.isdecimal() and int(length) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE


def limit_pages(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def within_limits(request: Any) -> HttpResponse:
        if request.path.startswith(NO_PAGES):
            return get_response(request)
        if is_too_large(request):
            return render(request, "413.html", {"limit": settings.DATA_UPLOAD_MAX_MEMORY_SIZE}, status=413)
        if (rate := RequestRate()).allow_request(request, None):  # type: ignore[arg-type]
            return get_response(request)
        response = render(request, "429.html", {"per_minute": settings.REQUESTS_PER_MINUTE}, status=429)
        response["Retry-After"] = math.ceil(rate.wait() or 1)
        return response

    return within_limits
