"""Shows the times of a page in the reader's zone, which the browser puts in a cookie (time-zone.js).

All code writes a time as `moments.shown` does, in UTC, and this middleware rewrites that form in finished
HTML. So it also reaches stored sentences, and a reader's zone cannot get into the API, a mail or a row, as
it could with `timezone.activate`.
"""

import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo

from django.http import HttpRequest, HttpResponse
from django.utils.html import escape

from controlplane.times.moments import shown_in, shown_with_zone
from controlplane.times.names import collecting
from controlplane.times.zones import zone_named

Handler = Callable[[HttpRequest], HttpResponse]
COOKIE = "time_zone"
_WALL = r"\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d(?:\.\d{3})?)?"
_TIMES = re.compile(
    # Documents, log lines, commands and what a form sends back are data, and stay as they are.
    r"<(?P<verbatim>pre|code|textarea|script)\b.*?</(?P=verbatim)>"
    r'| (?:value|href|hx-[\w-]+|data-(?!confirm)[\w-]+)="[^"]*"'
    # `shown_with_zone` writes another zone's time first.
    rf"|(?P<lead>(?P<other>{_WALL}) (?!UTC )[-+:\w]+ \()?(?P<wall>{_WALL}) UTC(?![-+]?\w)",
    re.ASCII | re.DOTALL,
)
_zone: ContextVar[tzinfo | None] = ContextVar("reader_zone", default=None)


def reader_zone() -> tzinfo:
    """Returns the zone in which this request's page shows times: UTC if the browser has named none."""
    return _zone.get() or UTC


def as_read(moment: datetime) -> str:
    """Formats a time for its confirmation: in the zone in which it was typed, or the reader's, and in UTC."""
    return shown_with_zone(moment if moment.utcoffset() else moment.astimezone(reader_zone()))


def in_readers_zone(get_response: Handler) -> Handler:
    def localized(request: HttpRequest) -> HttpResponse:
        named = request.COOKIES.get(COOKIE, "")[:80]
        zone = zone_named(named) if named else None
        token = _zone.set(zone)
        try:
            with collecting() as names:
                response = get_response(request)
        finally:
            _zone.reset(token)
        is_page = not response.streaming and response.get("Content-Type", "").startswith("text/html")
        if zone and is_page and b" UTC" in response.content:
            response.content = localize(response.content.decode(), zone, names)
        return response

    return localized


def localize(html: str, zone: tzinfo, names: Iterable[str] = ()) -> str:
    kept = [found.span() for name in names for found in re.finditer(re.escape(escape(name)), html)]

    def rewritten(found: re.Match[str]) -> str:
        if not (wall := found["wall"]) or any(start <= found.start() < end for start, end in kept):
            return found[0]
        precision = {16: "minutes", 19: "seconds"}.get(len(wall), "milliseconds")
        try:
            local = shown_in(datetime.fromisoformat(f"{wall}Z"), zone, precision)
        except (ValueError, OverflowError):
            return found[0]
        is_said_already = found["other"] and local.startswith(found["other"])
        return found[0] if is_said_already else (found["lead"] or "") + local

    return _TIMES.sub(rewritten, html)
