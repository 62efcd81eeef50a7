"""Logins through a real OpenID Connect provider."""

import re
import socket
import time
from datetime import timedelta
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest
import time_machine
from django.conf import settings as configured
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from controlplane.accounts.models import Role, User
from controlplane.accounts.services import invitations, service_accounts, single_sign_on, two_factor, users
from controlplane.refusals import Refusal
from tests.support.accounts import PASSWORD
from tests.support.identity_provider import callback_for, identity_provider, use
from tests.support.local_server import LocalServer
from tests.support.two_factor import add_app, code_for, is_in, second_step

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.django_db]


@pytest.fixture(scope="module")
def provider():
    with identity_provider(configured.PUBLIC_URL) as running:
        yield running


@pytest.fixture(autouse=True)
def turned_on(provider, settings):
    use(settings, provider.url)


def vouching(email, **claims):
    return {"sub": f"id of {email}", "email": email, "email_verified": True} | claims


def sign_on(claims, browser=None, **form):
    browser = browser or Client()
    return browser.get(callback_for(browser, claims, **form))


def who(response):
    page = response.client.get("/accounts/")
    return page.context["user"].email if page.status_code == 200 else None


def with_password(user):
    return Client().post("/accounts/login/", {"login": user.email, "password": PASSWORD}, follow=True)


def test_a_verified_address_finds_its_account_and_the_subject_does_from_then_on(owner, member):
    response = sign_on(vouching("Owner@Example.com", sub="1"), next="/tokens/")
    assert (response.url, who(response)) == ("/tokens/", owner.email)
    assert who(sign_on(vouching(member.email, sub="1"))) == who(with_password(owner)) == owner.email
    assert sign_on(vouching(member.email), next="//elsewhere.invalid/").url == "/"


def test_another_subject_with_the_same_address_needs_a_password_reset(owner):
    sign_on(vouching(owner.email))
    assert "connected to another account" in sign_on(vouching(owner.email, sub="newcomer")).text
    users.reset_password(owner, "the holder's own")
    assert who(sign_on(vouching(owner.email, sub="newcomer"))) == owner.email


@pytest.mark.parametrize(
    ("claims", "trusts", "is_let_in"),
    [
        ({"email_verified": False}, True, False),
        ({"email_verified": "false"}, False, False),
        ({"email_verified": "true"}, False, True),
        ({}, False, False),
        ({}, True, True),
        ({"email": ""}, True, False),
        ({"email": "thief <owner@example.com>"}, True, False),
    ],
)
def test_an_address_counts_only_if_verified(owner, settings, claims, trusts, is_let_in):
    settings.OIDC_TRUST_EMAIL = trusts
    response = sign_on({"sub": "1", "email": owner.email} | claims)
    assert (response.status_code, who(response)) == ((302, owner.email) if is_let_in else (403, None))


def test_an_address_that_only_lower_case_makes_the_same_is_another():
    kim = users.ensure_user("kim@example.com")
    assert who(sign_on(vouching("\N{KELVIN SIGN}im@example.com"))) is None
    assert who(sign_on(vouching("Kim@example.com"))) == kim.email


def test_claims_of_two_people_or_two_addresses_are_not_mixed(owner):
    with pytest.raises(Refusal, match="another user"):
        single_sign_on.user_for({"sub": "1"}, vouching(owner.email, sub="2"))
    with pytest.raises(Refusal, match="verified"):
        single_sign_on.user_for(vouching("thief@example.com", sub="1"), {"email": owner.email})


def test_it_enters_no_reserved_or_switched_off_account(owner, team):
    robot = service_accounts.create(owner, team, "CI", Role.OWNER).token.user
    visitor = User.objects.create(email="someone@0123.heroku.invalid", password="!")
    User.objects.filter(pk=owner.pk).update(is_active=False)
    for address in (robot.email, visitor.email, users.first_operator()[0], owner.email):
        assert who(sign_on(vouching(address))) is None


def test_an_account_that_someone_else_may_have_made_is_not_entered_by_its_address():
    user = users.sign_up("ada@example.com", PASSWORD)
    assert "made with a password" in sign_on(vouching(user.email)).text
    assert who(sign_on(vouching(user.email), with_password(user).client)) == user.email
    assert not User.objects.get().address_unproven
    assert who(sign_on(vouching(user.email))) == user.email


def test_a_stranger_gets_an_account_only_by_a_listed_domain_or_open_signup(settings):
    settings.OIDC_SIGNUP_DOMAINS = ["example.com"]
    for address in ("eve@notexample.com", "eve@sub.example.com"):
        assert "has no account here" in sign_on(vouching(address)).text
    assert who(sign_on(vouching("ada@example.com"))) == "ada@example.com"
    settings.OPEN_SIGNUP = True
    assert who(sign_on(vouching("bob@example.org"))) == "bob@example.org"
    assert [(user.has_usable_password(), user.memberships.count()) for user in User.objects.all()] == [
        (False, 1)
    ] * 2


def test_an_invitation_gives_an_account_and_its_link_the_team(owner, team):
    link = urlsplit(invitations.invite(owner, team, "ada@example.com", Role.MEMBER).link).path
    response = sign_on(vouching("ada@example.com"), next=link)
    ada = User.objects.get(email="ada@example.com")
    assert (response.url, ada.memberships.count()) == (link, 0)
    response.client.post(link)
    assert ada.memberships.get().team == team


def test_the_second_factor_is_still_asked_for_and_no_token_is_kept(owner, browse_as):
    key = add_app(browse_as(owner))
    browser = sign_on(vouching(owner.email), next="/tokens/").client
    assert not is_in(browser)
    assert "token'" not in str([session.get_decoded() for session in Session.objects.all()])
    assert second_step(browser, code_for(key)).url == "/tokens/"


def test_a_provider_with_its_own_second_factor_meets_the_requirement_unless_a_password_works(owner, settings):
    settings.REQUIRE_TWO_FACTOR, ada = True, users.ensure_user("ada@example.com")
    browsers = [sign_on(vouching(user.email)).client for user in (ada, owner)]
    assert list(map(is_in, browsers)) == [False, False]
    settings.OIDC_HAS_TWO_FACTOR = True
    assert list(map(is_in, browsers)) == [True, False]
    settings.OIDC_ONLY = True
    assert list(map(is_in, browsers)) == [True, True]


def test_closing_passwords_does_not_exempt_a_session_that_began_with_one(owner, settings):
    browser = with_password(owner).client
    settings.REQUIRE_TWO_FACTOR = settings.OIDC_ONLY = settings.OIDC_HAS_TWO_FACTOR = True
    assert not is_in(browser)
    sign_on(vouching(owner.email), browser)
    assert is_in(browser)


def test_the_providers_second_factor_counts_only_for_a_session_that_passed_it(owner, settings):
    by_password = with_password(owner).client
    by_provider = sign_on(vouching(owner.email)).client
    settings.REQUIRE_TWO_FACTOR = settings.OIDC_ONLY = settings.OIDC_HAS_TWO_FACTOR = True
    assert by_password.get("/accounts/authenticator-app/").status_code == 302
    assert (is_in(by_password), is_in(by_provider)) == (False, True)


def test_a_password_reset_does_not_get_past_the_providers_second_factor(settings, client, mailoutbox):
    settings.REQUIRE_TWO_FACTOR = settings.OIDC_HAS_TWO_FACTOR = True
    ada = users.ensure_user("ada@example.com")
    sign_on(vouching(ada.email))
    client.post("/accounts/password/reset/", {"email": ada.email})
    form = client.get(re.search(r"http\S+/key/\S+", mailoutbox[0].body)[0]).url
    passwords = dict.fromkeys(("password1", "password2"), PASSWORD)
    assert "Acme ID is the second factor of this account" in client.post(form, passwords, follow=True).text
    assert who(with_password(ada)) is None
    assert two_factor.reset(ada)
    assert who(client.post(form, passwords)) == ada.email


def test_without_a_password_an_old_session_confirms_at_the_provider():
    claims, page = vouching(users.ensure_user("ada@example.com").email), "/accounts/authenticator-app/"
    with time_machine.travel(timezone.now() - timedelta(minutes=6)):
        browser = sign_on(claims).client
    assert browser.get(page).url.startswith("/accounts/oidc/login/?next=")
    assert browser.get(sign_on(claims, browser, next=page).url).status_code == 200


def test_where_it_is_the_only_way_passwords_let_in_operators_alone(owner, operator, team, settings, client):
    settings.OIDC_ONLY = settings.OPEN_SIGNUP = True
    assert "Only operators log in with a password" in (refused := with_password(owner)).text
    assert (who(refused), who(with_password(operator))) == (None, operator.email)
    form = {"email": "ada@example.com", "password1": PASSWORD, "password2": PASSWORD}
    for page in ("/accounts/signup/", invitations.invite(owner, team, form["email"], Role.MEMBER).link):
        client.post(page, form)
    assert (User.objects.count(), who(sign_on(vouching(owner.email)))) == (2, owner.email)


def test_an_answer_works_once_and_only_in_the_browser_that_asked(owner, client):
    callback = callback_for(client, vouching(owner.email))
    assert "began elsewhere" in Client().get(callback).text
    assert who(client.get(callback)) == owner.email
    assert client.get(callback).status_code == 400
    assert "cancelled" in sign_on(None).text


def test_a_wrong_client_secret_is_logged_without_the_secret(owner, settings, caplog):
    settings.OIDC_CLIENT_SECRET = "a-mistyped-secret"
    assert sign_on(vouching(owner.email)).status_code == 503
    assert "invalid_client" in caplog.text
    assert "mistyped" not in caplog.text


def test_a_provider_that_hangs_or_is_gone_gives_a_page_and_passwords_work(owner, settings, client):
    settings.SOCIALACCOUNT_REQUESTS_TIMEOUT = 0.2
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use(settings, f"http://127.0.0.1:{silent.getsockname()[1]}")
        began = time.monotonic()
        assert "did not answer" in client.post("/accounts/oidc/login/").text
        assert time.monotonic() - began < 4
        silent.shutdown(socket.SHUT_RDWR)
        assert client.post("/accounts/oidc/login/").status_code == 503
        assert who(with_password(owner)) == owner.email


@pytest.mark.parametrize("body", [b"<html>", b"{}", b"[]"])
def test_an_issuer_that_is_no_provider_gives_the_same_page(settings, client, body):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with LocalServer(Handler) as server:
        use(settings, server.origin)
        assert "not as expected" in client.post("/accounts/oidc/login/").text


def test_without_an_issuer_there_is_no_trace_of_it(settings, client):
    assert "Continue with Acme ID" in client.get("/accounts/login/").text
    use(settings, "")
    assert "oidc" not in client.get("/accounts/login/").text
    assert client.post("/accounts/oidc/login/").status_code == 404
