import pytest
from playwright.sync_api import expect

from controlplane.accounts.models import Event, Role
from controlplane.accounts.services.invitations import invite
from controlplane.accounts.services.tokens import create_token
from tests.support.accounts import PASSWORD, make_user
from tests.support.browser import PHONE, log_in, open_section, scrolls_sideways, tab_to

pytestmark = [pytest.mark.real, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def site(live_server, settings):
    settings.PUBLIC_URL = live_server.url
    return live_server.url


def type_into(page, label, text):
    tab_to(page, page.get_by_label(label, exact=True))
    page.keyboard.type(text)


def press(page, role, name):
    tab_to(page, page.get_by_role(role, name=name, exact=True))
    page.keyboard.press("Enter")


def test_an_owner_invites_and_the_newcomer_makes_a_token_all_by_keyboard(page, site, owner, team):
    page.goto(f"{site}/teams/")
    type_into(page, "Email", owner.email)
    type_into(page, "Password", PASSWORD + "\n")
    press(page, "link", "Acme")
    type_into(page, "Email", "not an address\n")
    expect(page.get_by_label("Email")).to_have_accessible_description(
        "“not an address” is not an email address. Write it like name@example.com."
    )
    expect(page.get_by_label("Email")).to_be_focused()
    page.keyboard.press("Control+A")
    page.keyboard.type("New Hire <new@example.com>\n")
    press(page, "button", "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    link = page.evaluate("navigator.clipboard.readText()")
    press(page, "button", "Log out")
    page.wait_for_url("**/accounts/login/")

    page.goto(link)
    type_into(page, "New password", PASSWORD)
    type_into(page, "New password, again", PASSWORD + "\n")
    expect(page.get_by_text("You have joined Acme.")).to_be_visible()
    press(page, "link", "API tokens")
    type_into(page, "Token name", "Deploys\n")
    headers = {"Authorization": "Bearer " + page.get_by_label("Your new token").input_value()}

    for answer, status in [("dismiss", 200), ("accept", 401)]:
        page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        press(page, "button", "Revoke Deploys")
        expect(page.get_by_text("The token Deploys is revoked.")).to_have_count(int(answer == "accept"))
        assert page.request.get(f"{site}/api/v1/me/", headers=headers).status == status


def test_long_names_fit_a_phone_and_the_api_reference_loads(page, site, operator, team):
    team.name = "W" * 80
    team.save()
    make_user("w" * 64 + "@example.com", team, Role.OWNER)
    invite(operator, team, "m" * 64 + "@example.com", Role.VIEWER)
    create_token(operator, "W" * 80)
    Event.objects.create(team=team, message="W" * 300)
    page.set_viewport_size(PHONE)
    log_in(page, site, operator.email, PASSWORD)
    for path in ("/teams/", f"/teams/{team.pk}/", "/tokens/", "/activity/", "/accounts/password/change/"):
        assert page.goto(site + path).ok
        assert not scrolls_sideways(page), path
    open_section(page, "API reference")
    expect(page.get_by_role("link", name="alerts", exact=True)).to_be_visible()
