"""A tab that stays open shows what is so now, and keeps what its reader has typed."""

import pytest
from playwright.sync_api import expect

from provisioning.models import Deployment, Operation
from tests.support.browser import PHONE, open_section, open_tab, press
from tests.support.rows.databases import make_database, make_operation
from tests.support.rows.pages import url
from tests.support.rows.sandboxes import make_sandbox

pytestmark = [pytest.mark.real, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def visit(shipped, page, live_server, browse_as, owner, settings):
    cookie = browse_as(owner).cookies[settings.SESSION_COOKIE_NAME]
    page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": live_server.url}])
    page.on("dialog", lambda question: question.accept())
    yield lambda name, database: page.goto(live_server.url + url(name, database))
    page.close()


def renew(page):
    """Coming back to a tab makes it ask at once, which spares the test the interval."""
    page.evaluate("""() => new Promise((done) => {
      document.addEventListener("htmx:afterSettle", () => done(), { once: true });
      document.dispatchEvent(new Event("visibilitychange"));
    })""")


def copied(page):
    page.get_by_role("button", name="Cop").first.click()
    return page.evaluate("navigator.clipboard.readText()")


def test_no_tab_hands_out_an_old_connection_string(page, visit, team):
    shop = make_database(team)
    visit("database", shop)
    page.get_by_role("button", name="Show password").click()
    renew(page)
    expect(page.locator("#uri")).to_contain_text("app:the-password@")
    shop.users.update(password="rotated")
    renew(page)
    assert "app:rotated@" in copied(page)
    expect(page.locator("#uri")).to_contain_text("app:••••••••@")

    visit("users", shop)
    page.get_by_label("Name", exact=True).fill("repor")
    page.get_by_label("Read preference").select_option("nearest")
    expect(page.locator(".secret code").first).to_contain_text("readPreference=nearest")
    Deployment.objects.update(replica_set="converted")
    renew(page)
    expect(page.locator(".secret code").first).to_contain_text("replicaSet=converted")
    assert "readPreference=nearest" in copied(page)
    expect(page.get_by_label("Name", exact=True)).to_have_value("repor")


def test_the_admin_tab_follows_a_change_and_keeps_what_is_typed_but_no_outdated_consent(page, visit, team):
    shop = make_database(team)
    Deployment.objects.update(version="8.0.23", previous_version="7.0.34")
    make_operation(shop, state="running")
    visit("admin", shop)
    consent, name = page.get_by_label("I understand"), page.get_by_label("Type the database's name")
    once = page.locator("#delete [name=once]").input_value()
    consent.check()
    page.locator("#version select").select_option("6.0.16")
    page.locator("#plan [value=large]").check()
    page.get_by_text("Change options").click()
    name.press_sequentially("sp")
    name.press("ArrowLeft")
    expect(page.get_by_text("Running:")).to_be_visible()

    Operation.objects.update(state="succeeded")
    expect(page.get_by_text("Running:")).to_be_hidden()
    renew(page)
    page.keyboard.type("ho")
    expect(name).to_have_value("shop")
    expect(page.locator("#version select")).to_have_value("6.0.16")
    expect(page.locator("#version [data-value='6.0.16']")).to_be_visible()
    expect(page.locator("#plan [value=large]")).to_be_checked()
    expect(page.get_by_label("No table scans")).to_be_visible()
    expect(consent).to_be_checked()
    assert page.locator("#delete [name=once]").input_value() == once

    Deployment.objects.update(version="8.3.7")
    renew(page)
    expect(page.locator("#version")).to_contain_text("The database runs 8.3.7")
    expect(consent).not_to_be_checked()


def test_a_refused_form_keeps_its_text_and_its_cause_while_the_rest_is_renewed(page, visit, team):
    shop = make_database(team)
    visit("security", shop)
    addresses = page.locator("#allow-list textarea")
    addresses.fill("10.0.0.1\nthe office")
    with page.expect_navigation():
        page.get_by_role("button", name="Save the list").click()
    cause = page.get_by_role("alert").inner_text()
    make_operation(shop, state="running")
    for _ in range(2):
        renew(page)
    expect(page.get_by_text("Running:")).to_be_visible()
    expect(addresses).to_have_value("10.0.0.1\nthe office")
    expect(page.locator("#allow-list").get_by_role("alert")).to_have_text(cause)


def test_a_page_that_cannot_be_asked_again_renews_its_heading(page, visit, team):
    shop = make_database(team)
    visit("clone", shop)
    Deployment.objects.update(version="8.0.23")
    renew(page)
    expect(page.locator("#heading")).to_contain_text("MongoDB 8.0.23")


def test_the_price_follows_the_chosen_plan(page, visit, team):
    visit("admin", make_sandbox(team))
    page.locator("#upgrade").get_by_label("Plan").select_option("production")
    renew(page)
    expect(page.locator(".price:visible")).to_contain_text("adds $100 a month")


def test_the_end_of_a_login_leads_to_the_login_page_unless_something_is_typed(page, visit, team):
    shop, come_back = make_database(team), "document.dispatchEvent(new Event('visibilitychange'))"
    visit("clone", shop)
    name, cookies = page.get_by_label("Name of the new database"), page.context.cookies()
    name.fill("half typed")
    page.context.clear_cookies()
    page.evaluate(come_back)
    expect(page.get_by_text("your login or your access has ended")).to_be_visible()
    expect(name).to_have_value("half typed")

    page.context.add_cookies(cookies)
    visit("admin", shop)
    page.context.clear_cookies()
    page.evaluate(come_back)
    page.wait_for_url("**/accounts/login/**")


def test_a_phone_starts_with_content_and_its_menus_work_by_keyboard_and_stay_open(page, visit, team, owner):
    owner.is_operator = True
    owner.save()
    shop = make_database(team)
    page.set_viewport_size(PHONE)
    visit("database", shop)
    assert page.locator("#tab-content").bounding_box()["y"] < PHONE["height"] / 3
    expect(page.get_by_role("navigation")).to_have_count(0)

    menu, links = page.locator(".side-bar summary"), page.get_by_role("navigation", name="Database")
    press(page, menu)
    page.keyboard.press("Tab")
    Deployment.objects.update(version="8.0.23")
    renew(page)
    expect(page.locator("#heading")).to_contain_text("MongoDB 8.0.23")
    expect(links.get_by_role("link", name="Overview")).to_be_focused()
    expect(links.get_by_role("list", name="Protection").get_by_role("link")).to_have_text(
        ["Backups", "Users", "Security"]
    )
    page.keyboard.press("Escape")
    expect(links).to_be_hidden()

    open_tab(page, "Admin")
    expect(menu).to_contain_text("Admin")
    open_section(page, "Hosts")
    expect(page.get_by_role("heading", level=1)).to_have_text("Hosts")
