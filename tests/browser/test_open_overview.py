"""An Overview that stays open on real servers always copies a string that works."""

import pymongo
import pytest
from playwright.sync_api import expect

from tests.support.databases import Hosted

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_it_follows_a_rotation_and_a_conversion_that_was_edited_on_its_review(stack, tab, tmp_path):
    def hello_by_the_copied_string():
        tab.bring_to_front()
        tab.locator("#copy-uri").click()
        with pymongo.MongoClient(tab.evaluate("navigator.clipboard.readText()"), timeoutMS=60_000) as client:
            client.get_default_database().orders.insert_one({})
            return client.admin.command("hello")

    with Hosted.create(stack, "8.0.23", "single") as hosted:
        overview, other = f"{stack.url}/databases/{hosted.id}/", tab.context.new_page()
        other.on("dialog", lambda question: question.accept())
        tab.goto(overview)
        other.goto(f"{overview}users/")
        other.get_by_role("button", name="Rotate the password of app").click()
        other.get_by_role("button", name="Retire old password of app").click()
        expect(other.get_by_text("no longer works")).to_be_visible()
        expect(tab.locator("#uri")).to_contain_text("app.2:")
        assert "setName" not in hello_by_the_copied_string()

        other.goto(f"{overview}members/convert/?layout=five")
        other.get_by_label("Layout").select_option("arbiter")
        other.get_by_role("button", name="Convert").click()
        expect(other.get_by_role("alert")).to_contain_text("changed after that review")
        other.screenshot(path=tmp_path / "review.png", full_page=True)
        other.get_by_role("button", name="Convert").click()
        other.wait_for_url("**/operations/**")
        conversion = next(operation for operation in hosted.operations if operation["kind"] == "convert")
        other.goto(f"{overview}admin/")
        other.screenshot(path=tmp_path / "admin.png", full_page=True)
        assert stack.wait(conversion)["state"] == "succeeded"
        expect(other.get_by_text("Running:")).to_be_hidden()
        expect(tab.locator("#heading")).to_contain_text("Ready")
        expect(tab.locator("#uri")).to_contain_text("replicaSet=")
        hello = hello_by_the_copied_string()
        assert (len(hello["hosts"]), len(hello["arbiters"])) == (2, 1)
        other.close()
