"""Pages that keep themselves current by asking for themselves again (parts/poll.html)."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers


def render_live(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    # A poll leaves out the page's frame, which would use up the messages meant for the next page.
    layout = "partials/content_only.html" if "HX-Request" in request.headers else "base.html"
    response = render(request, template, context | {"layout": layout})
    add_never_cache_headers(response)
    return response
