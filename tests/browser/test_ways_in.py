"""Passkeys, with Chromium's virtual authenticator, and single sign-on. Pictures go to `tmp_path`."""

import json

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from controlplane.accounts import adapter
from controlplane.accounts.models import Role
from controlplane.accounts.services import invitations, service_accounts
from tests.browser.test_every_page import faults_of
from tests.support.accounts import PASSWORD
from tests.support.browser import button, log_in
from tests.support.identity_provider import CLIENT, identity_provider, use
from tests.support.stack import Stack
from tests.support.two_factor import code_for

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def arrives_at(page, tmp_path):
    page.add_init_script(AXE_SCRIPT)
    page.on("dialog", lambda question: question.accept())

    def check(heading):
        expect(page.locator("h1")).to_have_text(heading)
        page.wait_for_load_state()
        assert list(faults_of(page, tmp_path / f"{len(list(tmp_path.glob('*.png'))) // 4:02}")) == []

    return check


@pytest.fixture
def device(page):
    """`device(command)` speaks to the tab's virtual authenticator."""
    tools = page.context.new_cdp_session(page)
    tools.send("WebAuthn.enable")
    options = {
        "protocol": "ctap2",
        "transport": "internal",
        "hasUserVerification": True,
        "isUserVerified": True,
    }
    added = tools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    return lambda command, **given: tools.send(f"WebAuthn.{command}", added | given)


def give_password(page, user):
    button(page, "Log out").click()
    page.get_by_label("Email").fill(user.email)
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    button(page, "Log in").click()


def test_a_passkey_is_added_logs_in_confirms_and_is_removed(
    page, live_server, owner, team, device, arrives_at, monkeypatch
):
    team.requires_two_factor = True
    team.save()
    service_accounts.create(owner, team, "CI", Role.MEMBER)
    log_in(page, live_server.url, owner.email, PASSWORD)
    arrives_at("Account")
    button(page, "Add a passkey").click()
    arrives_at("Add a passkey")
    page.get_by_label("Name").fill("<b>Laptop</b>")
    page.keyboard.press("Enter")
    arrives_at("Recovery codes")
    page.goto(f"{live_server.url}/accounts/passkeys/")
    button(page, "Add passkey").click()
    expect(page.get_by_role("alert")).to_contain_text("already has a passkey")

    give_password(page, owner)
    device("setResponseOverrideBits", isBogusSignature=True)
    button(page, "Use a passkey").click()
    expect(page.get_by_role("alert")).to_contain_text("was not accepted")
    arrives_at("Two-factor login")
    device("setResponseOverrideBits", isBogusSignature=False)
    button(page, "Use a passkey").click()
    button(page, "Log out").wait_for()
    page.goto(f"{live_server.url}/teams/{team.pk}/")
    arrives_at("Acme")

    monkeypatch.setattr(adapter, "RECENT_SECONDS", 0)
    page.get_by_role("link", name="Account").click()
    arrives_at("Account")
    button(page, "Remove <b>Laptop</b>").click()
    arrives_at("Confirm that it is you")
    page.get_by_role("link", name="Use a code").click()
    page.get_by_label("Code").wait_for()
    arrives_at("Confirm that it is you")
    page.get_by_role("link", name="Use a passkey").click()
    button(page, "Use a passkey").wait_for()
    arrives_at("Confirm that it is you")
    button(page, "Use a passkey").click()
    expect(page.locator("main")).to_contain_text("Acme requires two-factor login")


def test_at_an_ip_address_the_page_says_why_a_passkey_fails_and_an_app_works(
    page, live_server, owner, device, arrives_at
):
    log_in(page, url := live_server.url.replace("localhost", "127.0.0.1"), owner.email, PASSWORD)
    page.goto(f"{url}/accounts/passkeys/")
    button(page, "Add passkey").click()
    expect(page.get_by_role("alert")).to_contain_text("with a host name")
    page.goto(f"{url}/accounts/authenticator-app/")
    arrives_at("Add an authenticator app")
    key = page.locator("#totp-key").inner_text()
    page.get_by_label("Code").fill(code_for(key))
    button(page, "Add the app").click()
    expect(page.locator("h1")).to_have_text("Recovery codes")
    give_password(page, owner)
    arrives_at("Two-factor login")
    expect(button(page, "Use a passkey")).to_have_count(0)
    page.get_by_label("Code").fill(code_for(key, 30))
    page.keyboard.press("Enter")
    expect(button(page, "Log out")).to_be_visible()


def test_someone_invited_joins_through_the_provider(page, live_server, owner, team, settings, arrives_at):
    def vouch(claims):
        button(page, "Continue with Acme ID").click()
        page.get_by_label("Claims").fill(json.dumps(claims))
        button(page, "Vouch").click()

    settings.PUBLIC_URL = live_server.url
    with identity_provider(live_server.url) as provider:
        use(settings, provider.url)
        page.goto(live_server.url)
        arrives_at("Log in")
        vouch(None)
        arrives_at("Single sign-on failed")
        page.goto(invitations.invite(owner, team, "ada@example.com", Role.MEMBER).link)
        arrives_at("Join Acme")
        vouch({"sub": "1", "email": "ada@example.com", "email_verified": True})
        button(page, "Accept").click()
        expect(page.locator("main")).to_contain_text("You have joined Acme.")
        page.get_by_role("link", name="Account").click()
        arrives_at("Account")


def test_a_running_installation_takes_it_all_from_its_settings(page):
    stack = Stack({"CHANGEOVER_REQUIRE_TWO_FACTOR": "true"}, versions=(), autostart=False)
    with stack, identity_provider(stack.url) as provider:
        given = CLIENT | {"issuer": provider.url, "signup_domains": "example.com"}
        stack.env |= {f"CHANGEOVER_OIDC_{name.upper()}": value for name, value in given.items()}
        stack.start()
        page.goto(stack.url)
        button(page, "Continue with single sign-on").click()
        page.get_by_label("Claims").fill(
            json.dumps({"sub": "1", "email": "ada@example.com", "email_verified": True})
        )
        button(page, "Vouch").click()
        expect(page.locator("main")).to_contain_text("This installation requires two-factor login")
        button(page, "Add an authenticator app").click()
        key = page.locator("#totp-key").inner_text()
        page.get_by_label("Code").fill(code_for(key))
        button(page, "Add the app").click()
        expect(page.locator("h1")).to_have_text("Recovery codes")
        page.get_by_role("link", name="Teams").click()
        expect(page.locator("h1")).to_have_text("Teams")
        assert "is off for ada@example.com" in stack.manage("reset_two_factor", "ada@example.com")
        page.reload()
        expect(page.locator("h1")).to_have_text("Log in")
        assert key not in stack.log
        assert CLIENT["client_secret"] not in stack.log
