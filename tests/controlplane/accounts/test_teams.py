import pytest

from controlplane.accounts.models import Role, Team


def roles(team):
    return dict(team.memberships.values_list("user__email", "role"))


def test_whoever_creates_a_team_owns_it(api_as, viewer):
    api = api_as(viewer)
    created = api.post("/api/v1/teams/", {"name": "  Data\u00a0 platform\u200b"}).json()
    assert (created["name"], created["role"]) == ("Data platform", "owner")
    teams = api.get("/api/v1/me/").json()["teams"]
    assert [(team["name"], team["role"]) for team in teams] == [
        ("Acme", "viewer"),
        ("Data platform", "owner"),
    ]


def test_an_operator_sees_every_team_and_belongs_to_their_own(api_as, operator, team):
    api = api_as(operator)
    listed = {row["name"]: row["role"] for row in api.get("/api/v1/teams/").json()["results"]}
    assert listed == {"Acme": None, "Operations": "owner"}
    assert [row["name"] for row in api.get("/api/v1/me/").json()["teams"]] == ["Operations"]


@pytest.mark.parametrize(
    "body", [{}, {"name": "\u200b"}, {"name": "x" * 81}, {"name": "a\0"}, {"name": "A", "role": "owner"}, []]
)
def test_a_bad_rename_changes_nothing(api_as, owner, team, body):
    assert api_as(owner).patch(f"/api/v1/teams/{team.pk}/", body).status_code == 400
    assert Team.objects.get().name == "Acme"


def test_a_name_stays_text_on_pages(browse_as, owner, team):
    page = browse_as(owner).post(f"/teams/{team.pk}/rename/", {"name": '"><b>x'}, follow=True).text
    assert "&quot;&gt;&lt;b&gt;x" in page
    assert "<b>" not in page


def test_a_role_is_read_as_typed_and_a_wrong_one_lists_the_choices(api_as, owner, viewer, team):
    api, path = api_as(owner), f"/api/v1/teams/{team.pk}/members/{viewer.pk}/"
    assert api.patch(path, {"role": " Member"}).json()["role"] == "member"
    assert "viewer, member or owner" in api.patch(path, {"role": "admin"}).json()["detail"]
    assert roles(team)[viewer.email] == "member"


def test_an_id_too_large_for_sql_is_not_found(api_as, owner, team):
    assert api_as(owner).delete(f"/api/v1/teams/{team.pk}/members/{10**30}/").status_code == 404


def test_nobody_promotes_themselves(api_as, member, team):
    response = api_as(member).patch(f"/api/v1/teams/{team.pk}/members/{member.pk}/", {"role": "owner"})
    assert response.status_code == 403


def test_the_last_owner_stays(api_as, browse_as, owner, operator, team):
    path = f"/teams/{team.pk}/members/{owner.pk}/"
    for api in (api_as(owner), api_as(operator)):
        for response in (api.delete(f"/api/v1{path}"), api.patch(f"/api/v1{path}", {"role": "viewer"})):
            assert (response.status_code, response.json()["code"]) == (409, "last_owner")
    assert "only owner" in browse_as(owner).post(f"{path}remove/", follow=True).text
    assert "only owner" in browse_as(owner).post(f"{path}role/", {"role": "viewer"}, follow=True).text
    assert roles(team) == {owner.email: Role.OWNER}


def test_an_owner_can_hand_over_and_leave(api_as, owner, member, team):
    api, base = api_as(owner), f"/api/v1/teams/{team.pk}/"
    api.patch(f"{base}members/{member.pk}/", {"role": "owner"})
    assert api.delete(f"{base}members/{owner.pk}/").status_code == 204
    assert roles(team) == {member.email: Role.OWNER}
    assert api.get(base).status_code == 404


def test_a_viewer_can_leave(browse_as, viewer, team):
    page = browse_as(viewer).post(f"/teams/{team.pk}/members/{viewer.pk}/remove/", follow=True)
    assert "You are in no team" in page.text
