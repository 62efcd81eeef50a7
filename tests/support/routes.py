"""Every route, and the rows that fill its path."""

import re

from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.urls import get_resolver

METHODS = ("get", "post", "put", "patch", "delete")
ROUTES = sorted(
    {simplify_regex(regex) for _, regex, *_ in extract_views_from_urlpatterns(get_resolver().url_patterns)}
)
PUBLIC = (
    "/runbook/",
    "/accounts/",
    "/healthz",
    "/invitations/",
    "/api/v1/schema/",
    "/api/v1/docs/",
    "/alerts/count/",
)
NEW_CHANNEL = "/alerts/settings/new/<slug:kind>/"
PRIVATE = [route for route in ROUTES if not route.startswith(PUBLIC)]
OF_ROWS = [route for route in PRIVATE if "<" in route and route != NEW_CHANNEL]
KINDS_OF_DATABASE = {"/databases/<uuid:pk>/sandboxes/": "shared", "/databases/<uuid:pk>/watch/": "watched"}


def filled(route, row_ids):
    row_ids = row_ids | {"databases": row_ids[KINDS_OF_DATABASE.get(route, "databases")]}
    row_ids |= {"tokens": row_ids["service-tokens"]} if "/service-accounts/" in route else {}
    route += "?collection=people&id=1" if "/console/document/" in route else ""
    route = re.sub(r"<(int:)?number>", "0", route).replace("alerts/<slug:kind>", "alerts/no_primary")
    return re.sub(r"([\w-]+)/<[^>]+>", lambda match: f"{match[1]}/{row_ids[match[1]]}", route)
