"""Every route of databases, deployments and operations, as each kind of caller."""

import pytest
from django.urls import get_resolver

from provisioning.models import Operation
from tests.support.rows.databases import make_database, make_operation

NEW = {"name": "new", "plan": "single"}
# The least role that may call it, and what that role gets.
ROUTES = [
    ("get", "databases/{database}/", None, "viewer", 200),
    ("get", "databases/{database}/connection/", None, "member", 200),
    ("delete", "databases/{database}/", None, "owner", 202),
    ("patch", "databases/{database}/", {"expires_in_minutes": None}, "member", 200),
    ("post", "databases/{idle}/pause/", {}, "member", 202),
    ("post", "databases/{paused}/resume/", {}, "member", 202),
    ("post", "databases/", NEW, "member", 202),
    ("get", "deployments/{deployment}/", None, "viewer", 200),
    ("post", "deployments/{deployment}/change-version/", {"version": "8.0"}, "member", 202),
    ("post", "deployments/{deployment}/change-version/", {"version": "6.0", "dry_run": True}, "member", 200),
    ("get", "deployments/{deployment}/copy-connection/", None, "member", 409),
    ("post", "deployments/{deployment}/finalize-version/", {}, "member", 202),
    ("post", "deployments/{deployment}/restart/", {}, "member", 202),
    ("post", "deployments/{deployment}/step-down/", {}, "member", 202),
    ("post", "deployments/{deployment}/rehearse/", {"version": "8.0"}, "member", 202),
    ("get", "operations/{operation}/", None, "viewer", 200),
    ("post", "operations/{operation}/pause/", {}, "member", 202),
    ("post", "operations/{operation}/resume/", {}, "member", 202),
    ("post", "operations/{operation}/approve/", {"action": "cut_over"}, "member", 202),
    ("post", "operations/{operation}/cut-over/", {}, "member", 202),
    ("post", "operations/{operation}/cancel/", {}, "member", 202),
]
RANKS = ["viewer", "member", "owner", "operator"]
LISTS = ["databases/", "deployments/", "operations/"]


@pytest.fixture
def ids(team):
    database = make_database(team)
    operation = make_operation(database, state="paused", pause_requested=True, asks="Cut over")
    others = {"idle": make_database(team, "idle").pk, "paused": make_database(team, "paused", "paused").pk}
    return others | {"database": database.pk, "deployment": database.deployment_id, "operation": operation.pk}


@pytest.mark.parametrize("caller", [*RANKS, "outsider", "nobody"])
@pytest.mark.parametrize(("method", "route", "body", "least", "success"), ROUTES)
def test_a_route_serves_only_those_whose_role_allows_it(
    request, api_as, ids, team, caller, method, route, body, least, success
):
    user = None if caller == "nobody" else request.getfixturevalue(caller)
    body = body | {"team": team.pk} if body is NEW else body
    before = list(Operation.objects.values())
    response = getattr(api_as(user), method)(f"/api/v1/{route.format(**ids)}", body, format="json")
    allowed = caller in RANKS[RANKS.index(least) :]
    assert response.status_code == (success if allowed else {"nobody": 401, "outsider": 404}.get(caller, 403))
    if not allowed:
        assert response.json().keys() >= {"code", "detail"}
        assert list(Operation.objects.values()) == before
    if response.status_code == 403:
        assert f"This needs the {least} role" in response.json()["detail"]


@pytest.mark.parametrize("route", LISTS)
def test_a_list_holds_only_the_rows_of_ones_own_teams(api_as, team, viewer, outsider, operator, route):
    make_operation(make_database(team))
    pages = [api_as(user).get(f"/api/v1/{route}").json() for user in (viewer, operator, outsider)]
    assert [(len(page["results"]), page["next"]) for page in pages] == [(1, None), (1, None), (0, None)]
    assert api_as(None).get(f"/api/v1/{route}").status_code == 401


def test_no_route_of_these_views_is_left_out_above(ids):
    tried = {get_resolver().resolve(f"/api/v1/{route.format(**ids)}").url_name for _, route, *_ in ROUTES}
    tried |= {get_resolver().resolve(f"/api/v1/{route}").url_name for route in LISTS}
    resolvers = map(get_resolver, ("provisioning.api_urls", "insights.rehearsal.api"))
    names = {name for resolver in resolvers for name in resolver.reverse_dict if isinstance(name, str)}
    assert tried == {
        name for name in names if name.startswith(("database-", "deployment-", "operation-", "rehearsal-"))
    }


@pytest.mark.parametrize("route", ["databases/", "deployments/{deployment}/restart/"])
def test_only_operators_set_a_servers_options(api_as, ids, owner, route):
    body = {"options": {"net.maxIncomingConnections": 500}} | (NEW if route == "databases/" else {})
    assert api_as(owner).post(f"/api/v1/{route.format(**ids)}", body, format="json").status_code == 403


@pytest.mark.parametrize("route", LISTS)
def test_a_longer_list_costs_no_more_queries(api_as, team, viewer, route, django_assert_max_num_queries):
    for number in range(8):
        make_operation(make_database(team, f"shop-{number}"), requested_by=viewer)
    api = api_as(viewer)
    with django_assert_max_num_queries(6):
        assert len(api.get(f"/api/v1/{route}").json()["results"]) == 8
