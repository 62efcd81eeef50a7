"""Users, snippets and server options, as a customer meets them."""

import pymongo
import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE, scrolls_sideways
from tests.support.databases import Hosted

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_customer_rotates_a_password_and_sets_an_option(stack, tab, tmp_path):
    def look(name):
        for size in (PHONE, DESKTOP):
            tab.set_viewport_size(size)
            tab.screenshot(path=tmp_path / f"{name}-{size['width']}.png", full_page=True)
            assert not scrolls_sideways(tab), name

    def copied(title):
        tab.locator(".secret", has=tab.get_by_role("heading", name=title)).get_by_text("Copy").click()
        return tab.evaluate("navigator.clipboard.readText()")

    with Hosted.create(stack, "8.0.23", "single") as hosted:
        tab.goto(f"{stack.url}/databases/{hosted.id}/users/")
        tab.get_by_label("Name", exact=True).fill("Reports")
        tab.get_by_role("button", name="Add user").click()
        tab.get_by_role("button", name="Rotate the password of reports").click()
        expect(tab.get_by_text("Old and new both work")).to_be_visible()
        tab.wait_for_load_state()
        tab.get_by_label("Read preference").select_option("nearest")
        string = tab.locator(".secret code").first
        expect(string).to_contain_text("readPreference=nearest")
        expect(string).to_contain_text("reports.2:••••••••@")
        uri = copied("Connection string")
        assert uri in copied("Ruby")
        with pymongo.MongoClient(uri, timeoutMS=60_000) as client:
            assert client.get_default_database().list_collection_names() == []
        look("users")
        tab.get_by_role("button", name="Show password").first.click()
        expect(string).to_have_text(uri)
        tab.get_by_label("User", exact=True).select_option("app")
        expect(string).to_contain_text("app:••••••••@")
        tab.get_by_role("button", name="Retire old password of reports").click()
        expect(tab.get_by_text("no longer works")).to_be_visible()

        tab.get_by_role("link", name="Admin").click()
        tab.get_by_text("Change options").click()
        tab.get_by_label("No table scans").select_option("On")
        look("admin")
        tab.locator("#options").get_by_role("button", name="Review").click()
        expect(tab.get_by_text("Nothing restarts")).to_be_visible()
        look("review")
        tab.get_by_role("button", name="Set now").click()
        tab.wait_for_url("**/operations/**")
        assert stack.wait(hosted.operations[0])["state"] == "succeeded"
        assert hosted.primary.ask({"getParameter": 1, "notablescan": 1})["notablescan"] is True

        tab.goto(f"{stack.url}/allowed-options/")
        look("allowed")
