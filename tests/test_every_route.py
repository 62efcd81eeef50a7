"""Every URL pattern, as another team and as nobody, so that a new one cannot forget its scope."""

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
# The catalogue is everyone's to read.
SHARED = ("/api/v1/versions/", "/api/v1/plans/", "/api/v1/allowed-options/")
REFUSED = (401, 403, 404, 405)


def filled(route, row_ids):
    route = re.sub(r"([\w-]+)/<[^>]+>", lambda match: f"{match[1]}/{row_ids[match[1]]}", route, count=1)
    return re.sub(r"<[^>]+>", "1", re.sub(r"<uuid:[^>]+>", str(row_ids["databases"]), route))


def answers(routes, row_ids, api, browser):
    for route in routes:
        for method in METHODS if route.startswith("/api/") else METHODS[:2]:
            response = getattr(api if route.startswith("/api/") else browser, method)(filled(route, row_ids))
            is_sent_to_login = response.get("Location", "").startswith("/accounts/login/")
            if response.status_code not in REFUSED and not is_sent_to_login:
                yield method, route, response.status_code


def test_nobody_gets_in(row_ids, api_as, browse_as):
    private = [route for route in ROUTES if not route.startswith(PUBLIC)]
    assert len(private) > 200
    assert list(answers(private, row_ids, api_as(None), browse_as(None))) == []


def test_another_team_reaches_no_row(row_ids, outsider, api_as, browse_as):
    of_rows = [route for route in ROUTES if "<" in route and not route.startswith(PUBLIC)]
    let_in = answers(of_rows, row_ids, api_as(outsider), browse_as(outsider))
    assert [answer for answer in let_in if not (answer[0] == "get" and answer[1].startswith(SHARED))] == []


def test_someone_from_heroku_reaches_no_row_of_another_customer(row_ids, add_ons):
    visitor = add_ons.signed_on(add_ons.provisioned())
    pages = [route for route in ROUTES if "<" in route and not route.startswith(("/api/", *PUBLIC))]
    assert list(answers(pages, row_ids, None, visitor)) == []
    routes = [route for route in ROUTES if route.startswith("/api/") and not route.startswith(PUBLIC)]
    assert list(answers(routes, row_ids, visitor, None)) == []


def test_the_same_ids_do_open_rows_for_the_team(row_ids, owner, api_as, browse_as):
    details = [route for route in ROUTES if re.fullmatch(r"/api/v1/[\w-]+/<[^>]+>/", route)]
    opened = [route for route in details if api_as(owner).get(filled(route, row_ids)).status_code == 200]
    assert len(opened) >= 9
