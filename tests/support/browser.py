import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

LOCAL_HOSTS = {"127.0.0.1", "localhost", "::1"}
PHONE = {"width": 390, "height": 844}
DESKTOP = {"width": 1280, "height": 800}
ROLL_MS = 240_000


def is_foreign(url):
    parts = urlsplit(url)
    return parts.scheme in ("http", "https", "ws", "wss") and parts.hostname not in LOCAL_HOSTS


def log_in(page, base_url, email, password):
    page.goto(f"{base_url}/accounts/login/")
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password", exact=True).fill(password)
    page.get_by_role("button", name="Log in").click()
    page.locator("#bell").wait_for()


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def tab_to(page, target):
    """Presses Tab until `target` has the focus, and fails if the keyboard cannot reach it."""
    target.wait_for()
    page.wait_for_load_state()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")


def button(tab, name):
    return tab.get_by_role("button", name=name, exact=True)


def press(tab, target, key="Enter"):
    tab_to(tab, target)
    tab.keyboard.press(key)


def _follow_menu_link(tab, menu, name):
    """On a narrow screen, the menu has to be opened first."""
    tab.locator(menu).wait_for()
    tab.wait_for_load_state()
    if (closed := tab.locator(f"{menu} .menu:not([open]) summary")).is_visible():
        press(tab, closed)
    press(tab, tab.locator(menu).get_by_role("link", name=name, exact=True))


def open_section(tab, name):
    """Follows a link of the site's own menus."""
    with tab.expect_navigation():
        _follow_menu_link(tab, ".site-header", name)


def open_tab(tab, name):
    _follow_menu_link(tab, ".side-bar", name)
    expect(tab.locator(".side-bar [aria-current]")).to_have_text(name)


def await_state(tab, state):
    badge = tab.locator("#progress .badge")
    expect(badge).to_have_text(re.compile(f"{state}|Succeeded|Failed|Rolled back|Cancelled"), timeout=ROLL_MS)
    assert badge.inner_text() == state, tab.locator("main").inner_text()


def fits_a_phone(tab):
    tab.wait_for_load_state()
    tab.set_viewport_size(PHONE)
    fits = not scrolls_sideways(tab)
    tab.set_viewport_size(DESKTOP)
    return fits
