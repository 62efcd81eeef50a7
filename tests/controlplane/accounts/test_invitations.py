from datetime import timedelta
from urllib.parse import urlsplit

import pytest
import time_machine
from django.core import serializers
from django.utils import timezone

from controlplane.accounts.models import Event, Invitation, Role, User
from controlplane.accounts.services import invitations, teams
from controlplane.accounts.services.users import ensure_user
from controlplane.refusals import Conflict
from tests.support.accounts import PASSWORD

NEW_PASSWORD = {"password1": "another long phrase", "password2": "another long phrase"}


@pytest.fixture
def invite(api_as, owner, team):
    def post(email="new@example.com", by=owner, **body):
        return api_as(by).post(f"/api/v1/teams/{team.pk}/invitations/", {"email": email, **body})

    return post


def path_of(response):
    return urlsplit(response.json()["link"]).path


@pytest.mark.real
def test_the_mailed_link_signs_its_addressee_up_although_signup_is_closed(invite, mailbox, browse_as, team):
    response = invite("New Hire <NEW@example.com>", role="viewer")
    [mail] = mailbox.messages
    assert (response.json()["mail"], mail["To"]) == ("sent", "new@example.com")
    assert response.json()["link"] in mail.get_content()

    page = browse_as(None).post(path_of(response), NEW_PASSWORD | {"email": "else@example.com"}, follow=True)
    assert "You have joined Acme" in page.text
    joined = User.objects.get(email="new@example.com").memberships.get()
    assert (joined.team, joined.role) == (team, Role.VIEWER)


@pytest.mark.real
def test_with_a_dead_mail_server_the_inviter_still_gets_the_link(mailbox, browse_as, owner, team):
    mailbox.stop()
    page = browse_as(owner).post(
        f"/teams/{team.pk}/invitations/", {"email": "a@example.com", "role": "member"}, follow=True
    )
    assert "the mail server did not accept it" in page.text
    assert browse_as(None).get(urlsplit(page.context["issued"]["link"]).path).status_code == 200


def test_the_link_is_shown_once_and_stored_nowhere(browse_as, api_as, owner, team):
    browser = browse_as(owner)
    page = browser.post(
        f"/teams/{team.pk}/invitations/", {"email": "a@example.com", "role": "member"}, follow=True
    )
    secret = page.context["issued"]["link"].split("/")[-2]
    assert secret in page.text
    assert "no mail server is set up" in page.text
    assert "no-store" in page["Cache-Control"]
    assert secret not in browser.get(f"/teams/{team.pk}/").text
    assert secret not in api_as(owner).get(f"/api/v1/teams/{team.pk}/invitations/").text
    assert secret not in serializers.serialize("json", [*Invitation.objects.all(), *Event.objects.all()])


def test_an_existing_user_logs_in_and_accepts(invite, browse_as, outsider, team):
    path, browser = path_of(invite(outsider.email)), browse_as(None)
    assert "Log in to accept" in browser.get(path).text
    page = browser.post(f"/accounts/login/?next={path}", {"login": outsider.email, "password": PASSWORD})
    assert page["Location"] == path
    browser.get(path)
    assert not team.memberships.filter(user=outsider).exists()
    browser.post(path)
    assert team.memberships.get(user=outsider).role == Role.MEMBER


def test_a_link_works_once(invite, browse_as, owner, outsider, team):
    path = path_of(invite(outsider.email))
    browse_as(outsider).post(path)
    teams.remove_member(owner, team, outsider.pk)
    assert browse_as(outsider).post(path).status_code == 404


def test_a_link_is_no_use_to_another_address(invite, browse_as, outsider, team):
    path = path_of(invite())
    assert "only the invited address can accept" in browse_as(outsider).get(path).text
    assert browse_as(outsider).post(path).status_code == 403
    assert Invitation.objects.exists()


def test_a_link_ends_after_a_week(invite, browse_as, api_as, owner, team):
    path = path_of(invite())
    with time_machine.travel(timezone.now() + timedelta(days=7, seconds=1)):
        assert browse_as(None).post(path, NEW_PASSWORD).status_code == 404
        assert api_as(owner).get(f"/api/v1/teams/{team.pk}/invitations/").json()["results"] == []


def test_inviting_again_or_revoking_ends_a_link(invite, browse_as, api_as, owner, team):
    first, second = invite(), invite()
    assert [browse_as(None).get(path_of(one)).status_code for one in (first, second)] == [404, 200]
    api_as(owner).delete(f"/api/v1/teams/{team.pk}/invitations/{second.json()['id']}/")
    assert browse_as(None).get(path_of(second)).status_code == 404


def test_an_invitation_revoked_during_sign_up_makes_no_account(invite):
    invite()
    invitation = Invitation.objects.get()
    Invitation.objects.all().delete()
    with pytest.raises(invitations.InvalidInvitation):
        invitations.accept_as_new_user(invitation, PASSWORD)
    assert not User.objects.filter(email="new@example.com").exists()


def test_a_former_owners_links_end(invite, browse_as, owner, member, team):
    path = path_of(invite(role="owner"))
    teams.change_role(owner, team, member.pk, Role.OWNER)
    teams.remove_member(member, team, owner.pk)
    assert browse_as(None).get(path).status_code == 404


def test_a_link_never_sets_the_password_of_an_existing_account(invite, browse_as):
    ensure_user("script@example.com", operator=True)
    browser = browse_as(None)
    browser.post(path_of(invite("script@example.com")), NEW_PASSWORD)
    assert not User.objects.get(email="script@example.com").has_usable_password()
    assert browser.get("/teams/").status_code == 302


def test_signing_up_with_an_invited_address_does_not_join(invite, browse_as, settings, team):
    settings.OPEN_SIGNUP = True
    invite()
    browser = browse_as(None)
    browser.post("/accounts/signup/", NEW_PASSWORD | {"email": "new@example.com"})
    assert browser.get(f"/teams/{team.pk}/").status_code == 404


def test_only_an_operators_invitation_proves_an_address(invite, browse_as, operator):
    browse_as(None).post(path_of(invite("vouched@example.com", by=operator)), NEW_PASSWORD)
    browse_as(None).post(path_of(invite("claimed@example.com")), NEW_PASSWORD)
    assert ensure_user("vouched@example.com", operator=True).is_operator
    with pytest.raises(Conflict, match="without proving"):
        ensure_user("claimed@example.com", operator=True)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("short", "short", "too short"),
        ("password123", "password123", "too common"),
        (PASSWORD, "x", "the same"),
    ],
)
def test_a_poor_password_keeps_the_invitation(invite, browse_as, first, second, cause):
    page = browse_as(None).post(path_of(invite()), {"password1": first, "password2": second})
    assert cause in page.text
    assert Invitation.objects.exists()


def test_someone_in_the_team_is_not_invited(invite, viewer):
    response = invite("Viewer@Example.com")
    assert (response.status_code, response.json()["code"]) == (409, "already_in_team")


def test_invitations_are_limited_per_hour(invite, monkeypatch):
    monkeypatch.setattr(invitations, "MOST_PER_HOUR", 2)
    assert [invite().status_code for _ in range(3)] == [201, 201, 429]
    with time_machine.travel(timezone.now() + timedelta(minutes=61)):
        assert invite().status_code == 201
