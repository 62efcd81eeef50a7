"""Every route and page, as everyone."""

import pytest

from tests.support.monitoring import make_database

USERS = ("operator", "owner", "member", "viewer", "outsider", None)
# An operator's empty request gets as far as its validation.
ROUTES = [
    ("get", "databases/{database}/charts/", (200, 200, 200, 200, 404, 401)),
    ("get", "metrics/", (200, 403, 403, 403, 403, 401)),
    ("post", "deployments/watch/", (400, 403, 403, 403, 403, 401)),
    ("put", "deployments/{deployment}/watch/", (400, 403, 403, 403, 404, 401)),
]
PAGES = [
    ("get", "databases/{database}/charts/", (200, 200, 200, 200, 404, 302)),
    ("get", "databases/watch/", (200, 403, 403, 403, 403, 302)),
    ("post", "databases/watch/", (200, 403, 403, 403, 403, 302)),
    ("get", "databases/{database}/watch/", (200, 403, 403, 403, 404, 302)),
    ("post", "databases/{database}/watch/", (200, 403, 403, 403, 404, 302)),
]


@pytest.fixture
def statuses(request, team):
    watched = make_database(team)
    users = [name and request.getfixturevalue(name) for name in USERS]

    def of(client_as, method, path):
        path = path.format(database=watched.pk, deployment=watched.deployment_id)
        return tuple(getattr(client_as(user), method)(path).status_code for user in users)

    return of


@pytest.mark.parametrize(("method", "path", "expected"), ROUTES)
def test_routes(statuses, api_as, method, path, expected):
    assert statuses(api_as, method, f"/api/v1/{path}") == expected


@pytest.mark.parametrize(("method", "path", "expected"), PAGES)
def test_pages(statuses, browse_as, method, path, expected):
    assert statuses(browse_as, method, f"/{path}") == expected


def test_a_managed_database_has_no_connection_string_to_replace(shop, operator, api_as, browse_as):
    answer = api_as(operator).put(f"/api/v1/deployments/{shop.deployment_id}/watch/", {"uri": "none"})
    assert (answer.status_code, answer.json()["code"]) == (409, "not_watched")
    assert browse_as(operator).get(f"/databases/{shop.pk}/watch/").status_code == 404
