"""Every route and page, as each kind of caller."""

import pytest

from controlplane.accounts.models import Event, Role
from controlplane.accounts.services.invitations import invite
from tests.support.accounts import make_user

CALLERS = ["owner", "member", "viewer", "outsider", "operator", None]
ANYONE, TEAM, OWNERS = "anyone", "team", "owners"
INVITEE = {"email": "new@example.com", "role": "viewer"}

ROUTES = [
    ("get", "me/", None, ANYONE, 200),
    ("get", "events/", None, ANYONE, 200),
    ("get", "teams/", None, ANYONE, 200),
    ("post", "teams/", {"name": "New"}, ANYONE, 201),
    ("get", "teams/{team}/", None, TEAM, 200),
    ("patch", "teams/{team}/", {"name": "New"}, OWNERS, 200),
    ("get", "teams/{team}/members/", None, TEAM, 200),
    ("patch", "teams/{team}/members/{colleague}/", {"role": "owner"}, OWNERS, 200),
    ("delete", "teams/{team}/members/{colleague}/", None, OWNERS, 204),
    ("get", "teams/{team}/invitations/", None, OWNERS, 200),
    ("post", "teams/{team}/invitations/", INVITEE, OWNERS, 201),
    ("delete", "teams/{team}/invitations/{invitation}/", None, OWNERS, 204),
]
PAGES = [
    ("get", "/accounts/password/change/", None, ANYONE, 200),
    ("get", "/activity/", None, ANYONE, 200),
    ("get", "/tokens/", None, ANYONE, 200),
    ("post", "/tokens/", {"name": "New", "days": 7}, ANYONE, 302),
    ("get", "/teams/", None, ANYONE, 200),
    ("post", "/teams/", {"name": "New"}, ANYONE, 302),
    ("get", "/teams/{team}/", None, TEAM, 200),
    ("post", "/teams/{team}/rename/", {"name": "New"}, OWNERS, 302),
    ("post", "/teams/{team}/members/{colleague}/role/", {"role": "owner"}, OWNERS, 302),
    ("post", "/teams/{team}/members/{colleague}/remove/", None, OWNERS, 302),
    ("post", "/teams/{team}/invitations/", INVITEE, OWNERS, 302),
    ("post", "/teams/{team}/invitations/{invitation}/revoke/", None, OWNERS, 302),
]


@pytest.fixture
def ids(team, owner):
    return {
        "team": team.pk,
        "colleague": make_user("colleague@example.com", team, Role.MEMBER).pk,
        "invitation": invite(owner, team, "invited@example.com", Role.MEMBER).invitation.pk,
    }


@pytest.fixture(params=CALLERS)
def caller(request):
    return request.param, request.param and request.getfixturevalue(request.param)


def refusal_for(name, audience):
    if name == "outsider" and audience != ANYONE:
        return 404
    return 403 if name in ("member", "viewer") and audience == OWNERS else None


@pytest.mark.parametrize(("method", "path", "body", "audience", "success"), ROUTES)
def test_route(api_as, ids, caller, method, path, body, audience, success):
    name, user = caller
    refusal = refusal_for(name, audience) if user else 401
    events = Event.objects.count()
    response = getattr(api_as(user), method)("/api/v1/" + path.format(**ids), body)
    assert response.status_code == (refusal or success)
    assert Event.objects.count() - events == (method != "get" and not refusal)


@pytest.mark.parametrize(("method", "path", "body", "audience", "success"), PAGES)
def test_page(browse_as, ids, caller, method, path, body, audience, success):
    name, user = caller
    refusal = refusal_for(name, audience) if user else 302
    events = Event.objects.count()
    response = getattr(browse_as(user), method)(path.format(**ids), body)
    assert response.status_code == (refusal or success)
    assert response.get("Location", "").startswith("/accounts/login/") == (not user)
    assert Event.objects.count() - events == (method != "get" and not refusal)


def test_rows_of_another_team_are_not_reached_through_ones_own(api_as, ids, outsider, other_team):
    api, base = api_as(outsider), f"/api/v1/teams/{other_team.pk}"
    assert api.patch(f"{base}/members/{ids['colleague']}/", {"role": "viewer"}).status_code == 404
    assert api.delete(f"{base}/members/{ids['colleague']}/").status_code == 404
    assert api.delete(f"{base}/invitations/{ids['invitation']}/").status_code == 404
    assert api.get(f"{base}/invitations/").json()["results"] == []
    assert [row["email"] for row in api.get(f"{base}/members/").json()["results"]] == [outsider.email]
    assert [row["name"] for row in api.get("/api/v1/teams/").json()["results"]] == ["Globex"]


def test_only_owners_see_invitations_and_controls(browse_as, ids, owner, viewer):
    path = f"/teams/{ids['team']}/"
    for text in ("invited@example.com", "Remove colleague@example.com", "Invite someone"):
        assert text in browse_as(owner).get(path).text
        assert text not in browse_as(viewer).get(path).text
