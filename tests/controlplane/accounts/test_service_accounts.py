import re
from datetime import timedelta

import pytest
import time_machine
from django.db import IntegrityError, transaction
from django.utils import timezone
from rest_framework.test import APIClient

from controlplane.accounts.models import Event, Role, User
from controlplane.accounts.services import invitations, service_accounts, teams, users
from controlplane.refusals import Refusal
from fleet.notices.recipients import OWNERS
from tests.support.accounts import PASSWORD, make_user
from tests.support.rows.databases import make_database


def using(token):
    return APIClient(HTTP_AUTHORIZATION=f"Bearer {token}")


def works(token):
    return using(token).get("/api/v1/me/").status_code == 200


@pytest.fixture
def route(team):
    return f"/api/v1/teams/{team.pk}/service-accounts/"


@pytest.fixture
def robot(api_as, owner, route):
    response = api_as(owner).post(route, {"name": " CI\u00a0deploy\n", "role": "Owner"})
    assert response.status_code == 201
    return response.json()


def test_its_token_is_shown_once_and_acts_in_its_team_alone(robot, route, api_as, viewer, team, other_team):
    ours, _ = make_database(team), make_database(other_team)
    api = using(robot["token"])
    me = api.get("/api/v1/me/").json()
    assert (me["name"], me["is_service_account"]) == ("CI deploy (service account)", True)
    assert [(each["name"], each["role"]) for each in me["teams"]] == [("Acme", "owner")]
    assert [each["id"] for each in api.get("/api/v1/databases/").json()["results"]] == [str(ours.pk)]
    secret = robot.pop("token")
    assert api_as(viewer).get(route).json()["results"] == [robot]
    assert api_as(viewer).get(f"{route}{robot['id']}/").json() == robot
    assert secret[:8] not in str(list(Event.objects.values()))


def test_a_change_of_role_holds_at_once(robot, route, api_as, owner, team):
    connection = f"/api/v1/databases/{make_database(team).pk}/connection/"
    assert using(robot["token"]).get(connection).status_code == 200
    assert api_as(owner).patch(f"{route}{robot['id']}/", {"role": "viewer"}).json()["role"] == "viewer"
    assert using(robot["token"]).get(connection).status_code == 403


def test_a_rotation_has_both_tokens_working_until_one_is_revoked_or_expires(robot, route, api_as, owner):
    api, tokens = api_as(owner), f"{route}{robot['id']}/tokens/"
    new = api.post(tokens, {"expires_in_days": 2}).json()["token"]
    assert (works(robot["token"]), works(new)) == (True, True)
    assert api.delete(f"{tokens}{robot['tokens'][0]['id']}/").status_code == 204
    assert (works(robot["token"]), works(new)) == (False, True)
    with time_machine.travel(timezone.now() + timedelta(days=2, minutes=1)):
        assert api.get(route).json()["results"][0]["tokens"] == []
        assert not works(new)


def test_it_outlasts_its_maker_and_is_never_the_last_owner(robot, api_as, owner, team):
    leaving = f"/api/v1/teams/{team.pk}/members/{owner.pk}/"
    assert api_as(owner).delete(leaving).json()["code"] == "last_owner"
    assert [each.user for each in OWNERS.filter(team=team)] == [owner]
    make_user("next@example.com", team, Role.OWNER)
    assert api_as(owner).delete(leaving).status_code == 204
    users.reset_password(owner, "another long password")
    people = using(robot["token"]).get(f"/api/v1/teams/{team.pk}/members/").json()["results"]
    assert [person["email"] for person in people] == ["next@example.com"]


def test_the_audit_log_names_it_after_its_deletion(robot, route, api_as, browse_as, owner, team):
    using(robot["token"]).patch(f"/api/v1/teams/{team.pk}/", {"name": "Renamed"})
    api = api_as(owner)
    assert api.delete(f"{route}{robot['id']}/").status_code == 204
    assert not works(robot["token"])
    assert api.post(f"{route}{robot['id']}/tokens/").status_code == 404
    [event] = api.get("/api/v1/events/?kind=team.renamed").json()["results"]
    assert (event["actor"], event["actor_name"]) == (robot["email"], "CI deploy (service account)")
    assert "CI deploy (service account)" in browse_as(owner).get("/activity/").text
    assert api.post(route, {"name": "CI deploy"}).json()["email"] != robot["email"]


def test_even_as_an_owner_it_changes_nobodys_access(robot, team, owner, viewer, mailbox):
    invited = invitations.invite(owner, team, "new@example.com", Role.VIEWER).invitation
    own, before = f"service-accounts/{robot['id']}/", Event.objects.count()
    for method, path, body in [
        ("post", "service-accounts/", {"name": "child", "role": "viewer"}),
        ("post", f"{own}tokens/", {}),
        ("delete", f"{own}tokens/{robot['tokens'][0]['id']}/", None),
        ("patch", own, {"role": "member"}),
        ("delete", own, None),
        ("post", "invitations/", {"email": "friend@example.com"}),
        ("delete", f"invitations/{invited.pk}/", None),
        ("patch", f"members/{viewer.pk}/", {"role": "owner"}),
        ("delete", f"members/{viewer.pk}/", None),
    ]:
        response = getattr(using(robot["token"]), method)(f"/api/v1/teams/{team.pk}/{path}", body)
        assert "A service account cannot" in response.json()["detail"], path
    assert using(robot["token"]).post("/api/v1/teams/", {"name": "Mine"}).status_code == 403
    assert Event.objects.count() == before


def test_only_its_teams_owners_manage_it(robot, route, api_as, member, outsider, other_team):
    assert api_as(member).post(route, {"name": "mine", "role": "viewer"}).status_code == 403
    assert api_as(member).post(f"{route}{robot['id']}/tokens/").status_code == 403
    theirs = f"/api/v1/teams/{other_team.pk}/service-accounts/{robot['id']}/tokens/"
    assert api_as(outsider).post(theirs).status_code == 404


def test_a_person_is_no_service_account_nor_the_reverse(robot, route, api_as, owner, member, team):
    api = api_as(owner)
    assert api.post(f"{route}{member.pk}/tokens/").status_code == 404
    assert api.delete(f"{route}{member.pk}/").status_code == 404
    assert api.delete(f"/api/v1/teams/{team.pk}/members/{robot['id']}/").status_code == 404


def test_its_address_opens_no_page_and_gets_no_mail(
    robot, client, settings, mailoutbox, outsider, other_team
):
    settings.OPEN_SIGNUP, address = True, robot["email"].upper()
    form = {"login": address, "email": address} | dict.fromkeys(
        ("password", "password1", "password2"), PASSWORD
    )
    for page in ("login", "signup", "password/reset"):
        assert "has only API tokens" in client.post(f"/accounts/{page}/", form).text
    assert using(robot["token"]).get("/teams/").status_code == 302
    with pytest.raises(Refusal, match="has only API tokens"):
        invitations.invite(outsider, other_team, address, Role.OWNER)
    with pytest.raises(Refusal, match="has only API tokens"):
        users.ensure_user(address, operator=True)
    assert mailoutbox == []


@pytest.mark.parametrize("change", [{"is_operator": True}, {"password": "md5$salt$hash"}])
def test_sql_lets_it_have_no_password_and_be_no_operator(robot, change):
    with pytest.raises(IntegrityError), transaction.atomic():
        User.objects.filter(pk=robot["id"]).update(**change)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"name": "ci DEPLOY"}, "name_taken"),
        ({"name": "\u200b"}, "invalid_name"),
        ({"name": "x" * 81}, "invalid_name"),
        ({"name": "x", "role": "operator"}, "invalid_choice"),
        ({"name": "x", "expires_in_days": 366}, "max_value"),
        ({"name": "x", "expires_in_days": None}, "null"),
    ],
)
def test_bad_input_is_named(robot, route, api_as, owner, body, code):
    assert api_as(owner).post(route, body).json()["code"] == code


def test_accounts_and_tokens_are_limited(robot, route, api_as, owner, monkeypatch):
    monkeypatch.setattr(service_accounts, "MOST_PER_TEAM", 1)
    monkeypatch.setattr(service_accounts, "MOST_TOKENS", 1)
    assert api_as(owner).post(route, {"name": "more"}).json()["code"] == "too_many_service_accounts"
    assert api_as(owner).post(f"{route}{robot['id']}/tokens/").json()["code"] == "too_many_tokens"


def test_the_teams_page_does_it_all(browse_as, owner, viewer, team):
    browser, page = browse_as(owner), f"/teams/{team.pk}/"

    def token_from(path, form):
        shown = browser.post(page + path, form, follow=True).text
        return re.search(r'id="new-token"[^>]*value="(\w+)"', shown)[1]

    first = token_from("service-accounts/", {"name": "<b>夜間</b>", "role": "viewer", "days": 7})
    [account] = service_accounts.of_team(team)
    path = f"service-accounts/{account.user_id}/"
    second = token_from(f"{path}tokens/", {"days": 30})
    assert second not in browser.get(page).text
    seen = browse_as(viewer).get(page).text
    assert "&lt;b&gt;夜間" in seen
    assert "/service-accounts/" not in seen
    browser.post(f"{page}{path}tokens/{account.user.live_tokens[0].id}/revoke/")
    browser.post(f"{page}{path}role/", {"role": "member"})
    assert (works(first), works(second)) == (False, True)
    assert teams.teams_for(account.user).get().role == "member"
    browser.post(f"{page}{path}delete/")
    assert not works(second)
