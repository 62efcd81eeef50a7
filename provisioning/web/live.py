"""Renders pages that stay current by polling their own URL (parts/poll.html and live.js).

A database's frame does that for every tab that is rendered here. Its other pages renew only their heading.
"""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers


def render_live(
    request: HttpRequest, template: str, context: dict[str, Any], url: str = "", seconds: int | None = None
) -> HttpResponse:
    """Renders a page that polls for updates.

    `url` is the tab's own address, for a view that also answers at another, such as a form's. `seconds`
    replaces the frame's interval, for a tab that queries the members. 0 renews only the heading.
    """
    # A poll leaves out the page's frame, which would use up the messages meant for the next page.
    layout = "partials/content_only.html" if "HX-Request" in request.headers else "base.html"
    live = {"layout": layout, "poll_seconds": seconds}
    if seconds != 0:
        live["poll_url"] = url if url and url != request.path else request.get_full_path()
    response = render(request, template, context | live)
    add_never_cache_headers(response)
    return response
