"""Authenticator apps, recovery codes, and requiring them. browser/test_ways_in.py has passkeys."""

import re
from datetime import timedelta
from io import StringIO

import pytest
import time_machine
from django.contrib.sessions.models import Session
from django.core.management import call_command
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone
from rest_framework.test import APIClient

from controlplane import key_rotation
from controlplane.accounts.models import Event, Role, TwoFactorSecret
from controlplane.accounts.services import service_accounts, two_factor, users
from controlplane.refusals import Refusal
from tests.support.accounts import PASSWORD
from tests.support.routes import METHODS, PRIVATE, filled
from tests.support.two_factor import add_app, code_for, is_in, recovery_codes, second_step


@pytest.fixture(autouse=True)
def commits(monkeypatch):
    """allauth signals a change once it is committed, which a test's transaction never is."""
    monkeypatch.setattr(transaction, "on_commit", lambda callback, **_: callback())


@pytest.fixture
def browser(browse_as, owner):
    return browse_as(owner)


@pytest.fixture
def key(browser, owner):
    key = add_app(browser)
    owner.refresh_from_db()
    return key


@pytest.fixture
def required(key, owner, team):
    two_factor.set_required(owner, team, True)


def after_password(user):
    browser = Client()
    browser.post("/accounts/login/", {"login": user.email, "password": PASSWORD})
    return browser


def logs_in(user, code):
    second_step(browser := after_password(user), code)
    return is_in(browser)


def test_a_login_takes_the_password_and_a_code_that_works_once(owner, key):
    assert not is_in(after_password(owner))
    code = code_for(key)
    assert not logs_in(owner, code_for(key, -90))
    assert [logs_in(owner, code), logs_in(owner, code)] == [True, False]


@pytest.mark.parametrize(
    "typed",
    [
        lambda code: f" {code[:3]} {code[3:]}\n",
        lambda code: f"\u200b{code[:3]}\u00a0{code[3:]}",
        lambda code: "".join(chr(0xFF10 + int(digit)) for digit in code),
    ],
)
def test_a_code_is_read_as_pasted(owner, key, typed):
    assert logs_in(owner, typed(code_for(key)))


def test_guessing_is_stopped_across_logins(owner, key):
    assert not any(logs_in(owner, "wrong \xe9") for _ in range(5))
    assert "Too many failed attempts" in second_step(after_password(owner), code_for(key)).text


def test_a_recovery_code_works_once_and_not_after_a_replacement(owner, key, browser):
    first, second, *_ = recovery_codes(browser)
    assert [logs_in(owner, first), logs_in(owner, first)] == [True, False]
    assert "You have 9 left" in browser.get("/accounts/").text
    browser.post("/accounts/recovery-codes/replace/")
    assert [logs_in(owner, second), logs_in(owner, recovery_codes(browser)[0])] == [False, True]
    kinds = set(Event.objects.filter(actor=owner).values_list("kind", flat=True))
    assert kinds == {"two_factor.added", "two_factor.code_used", "two_factor.codes_replaced"}


def test_a_password_reset_does_not_get_past_it(owner, key, client, mailoutbox):
    client.post("/accounts/password/reset/", {"email": owner.email})
    form = client.get(re.search(r"http\S+/key/\S+", mailoutbox[0].body)[0]).url
    client.post(form, dict.fromkeys(("password1", "password2"), "the thief's password"))
    assert not is_in(client)
    second_step(client, code_for(key))
    assert is_in(client)


def test_a_factor_can_be_added_after_anyone_has_asked_for_a_password_reset(owner, browser, client):
    client.post("/accounts/password/reset/", {"email": owner.email})
    for page in ("authenticator-app/", "passkeys/"):
        assert browser.get(f"/accounts/{page}").status_code == 200
    assert logs_in(owner, code_for(add_app(browser)))


def test_adding_a_factor_ends_the_other_sessions(owner, browser):
    other = after_password(owner)
    assert is_in(other)
    add_app(browser)
    assert (is_in(browser), is_in(other)) == (True, False)


def test_an_old_session_confirms_before_it_sees_or_changes_a_factor(owner, key, browser):
    remove = "/accounts/authenticator-app/remove/"
    with time_machine.travel(timezone.now() + timedelta(minutes=6)):
        for page in ("recovery-codes/", "recovery-codes/download/", "passkeys/"):
            assert browser.get(f"/accounts/{page}").url.startswith("/accounts/confirm/password/")
        confirm = browser.post(remove).url
        browser.post(confirm, {"password": "wrong"})
        assert not two_factor.is_lacking(owner)
        browser.post(confirm, {"password": PASSWORD})
        assert is_in(after_password(owner))
    assert not TwoFactorSecret.objects.exists()


def test_sql_never_holds_a_key_in_the_clear_and_a_rotation_keeps_it(owner, browser, key_file):
    def stored():
        with connection.cursor() as cursor:
            tables = ("mfa_authenticator", "accounts_twofactorsecret")
            rows = [(cursor.execute(f"SELECT * FROM {table}"), cursor.fetchall())[1] for table in tables]
        return str([rows, [session.get_decoded() for session in Session.objects.all()]])

    assert browser.get("/accounts/authenticator-app/").context["form"].secret not in stored()
    key = add_app(browser)
    secrets = list(TwoFactorSecret.objects.values_list("value", flat=True))
    assert key in secrets
    assert not any(secret in stored() for secret in secrets)
    key_rotation.replace_key()
    key_rotation.forget_retired_keys()
    assert logs_in(owner, code_for(key))


def test_an_operator_resets_it_after_a_lost_device(owner, key, browser, monkeypatch):
    monkeypatch.setattr("changeover_cli.management.commands.reset_two_factor.ensure_migrated", lambda: None)
    for expected in ("is off for owner@example.com", "has no two-factor login"):
        call_command("reset_two_factor", " Owner@Example.com", stdout=(said := StringIO()))
        assert expected in said.getvalue()
    assert (is_in(browser), is_in(after_password(owner))) == (False, True)
    with pytest.raises(Refusal, match="no user ownr@"):
        call_command("reset_two_factor", "ownr@example.com")


def test_only_an_owner_who_has_it_can_require_it(api_as, owner, member, team, browser):
    route, body = f"/api/v1/teams/{team.pk}/", {"requires_two_factor": True}
    assert api_as(owner).patch(route, body).json()["code"] == "two_factor_missing"
    assert api_as(owner).post("/api/v1/teams/", body | {"name": "New"}).status_code == 409
    assert owner.memberships.count() == 1
    add_app(browser)
    assert api_as(member).patch(route, body).status_code == 403
    for asker, expected in ((owner, [False, True]), (member, [None, None])):
        people = api_as(asker).get(f"{route}members/").json()["results"]
        assert [person["has_two_factor"] for person in people] == expected
    assert api_as(owner).patch(route, body).json()["requires_two_factor"] is True
    browser.post(f"/teams/{team.pk}/two-factor/", {"required": "false"})
    assert api_as(member).get(route).json()["requires_two_factor"] is False


def test_a_teammate_without_it_is_led_to_set_it_up_and_then_goes_on(required, member, browse_as, api_as):
    browser, api = browse_as(member), api_as(member)
    assert "Acme requires two-factor login" in browser.get("/", follow=True).text
    assert browser.get("/teams/", headers={"HX-Request": "true"})["HX-Redirect"] == "/accounts/"
    refused = api.get("/api/v1/me/")
    assert (refused.status_code, refused.json()["code"]) == (403, "two_factor_required")
    add_app(browser)
    assert (is_in(browser), api.get("/api/v1/me/").status_code) == (True, 200)
    browser.post("/accounts/authenticator-app/remove/")
    assert (is_in(browser), api.get("/api/v1/me/").status_code) == (False, 403)


def test_or_leaves_the_team(required, member, team, browse_as, outsider):
    browser = browse_as(member)
    browser.post(f"/teams/{team.pk}/members/{member.pk}/remove/")
    assert is_in(browser)
    assert is_in(browse_as(outsider))


@pytest.mark.slow
def test_no_route_serves_someone_who_must_set_it_up(row_ids, owner, api_as, browse_as, settings):
    settings.REQUIRE_TWO_FACTOR = owner.is_operator = True
    owner.save()
    api, browser, served = api_as(owner), browse_as(owner), set()
    for route in PRIVATE:
        is_api = route.startswith("/api/")
        for method in METHODS if is_api else METHODS[:2]:
            response = getattr(api if is_api else browser, method)(filled(route, row_ids))
            if response.status_code not in (401, 403, 404, 405) and response.get("Location") != "/accounts/":
                served.add(route)
    assert served == set()


def test_accounts_without_a_login_are_exempt(settings, owner, team, api_as, add_ons):
    settings.REQUIRE_TWO_FACTOR = True
    robot = service_accounts.create(owner, team, "CI", Role.OWNER)
    api = APIClient(HTTP_AUTHORIZATION=f"Bearer {robot.secret}")
    assert api.get("/api/v1/databases/").status_code == 200
    assert api.patch(f"/api/v1/teams/{team.pk}/", {"requires_two_factor": False}).status_code == 403
    visitor = add_ons.signed_on(add_ons.provisioned())
    assert (visitor.get("/activity/").status_code, visitor.get("/accounts/passkeys/").status_code) == (
        200,
        403,
    )

    prometheus = users.ensure_user("prometheus@example.com", operator=True)
    assert api_as(prometheus).get("/api/v1/me/").status_code == 200
    users.reset_password(prometheus, PASSWORD)
    assert api_as(prometheus).get("/api/v1/me/").status_code == 403
    assert "This installation requires" in after_password(prometheus).get("/", follow=True).text


@pytest.mark.parametrize("credential", ["", "not JSON", "[]", "1", "{}", '{"id": "x", "response": {}}'])
def test_what_is_no_passkey_is_refused(owner, key, browser, credential):
    for client, page in ((browser, "passkeys/"), (after_password(owner), "login/second-step/")):
        client.get(f"/accounts/{page}")
        assert client.post(f"/accounts/{page}", {"credential": credential}).status_code == 200
    assert (two_factor.factors().count(), is_in(client)) == (1, False)
