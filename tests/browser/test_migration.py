"""A live migration through the pages. It leaves a picture of each in its `tmp_path`."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE, ROLL_MS, await_state, button, scrolls_sideways
from tests.support.following import Pair, replica_set
from tests.support.plain_set import PASSWORD

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_customer_checks_migrates_and_cuts_over(tab, stack, tmp_path):
    def look(name):
        for size in (PHONE, DESKTOP):
            tab.set_viewport_size(size)
            tab.screenshot(path=tmp_path / f"{name}-{size['width']}.png", full_page=True)
            assert not scrolls_sideways(tab)

    with replica_set("7.0.34") as servers:
        pair = Pair(servers, servers)
        pair.theirs.orders.insert_many({"_id": n} for n in range(1000))
        pair.theirs.create_collection("readings", timeseries={"timeField": "at"})
        tab.goto(stack.url)
        button(tab, "Migrate").or_(button(tab, "Migrate a database")).click()
        string = tab.get_by_label("Connection string of the source")
        string.fill(pair.uri.replace("@", "x@"))
        tab.get_by_label("Name", exact=True).fill("Browser shop")
        tab.locator("[name=plan][value=single]").check()
        button(tab, "Check the source").click()
        expect(tab.get_by_role("alert")).to_contain_text("refuses the login")
        string.fill(f'MONGO_URL="{pair.uri}"\n')
        button(tab, "Check the source").click()
        expect(tab.locator("#check")).to_contain_text(f"{pair.names[0]} (2 collections")
        assert PASSWORD not in tab.content()
        look("check")
        button(tab, "Start the migration").click()
        expect(tab.locator("#copy-progress")).to_contain_text("Ready", timeout=ROLL_MS)
        expect(button(tab, "Cut over")).to_be_visible()
        look("following")
        button(tab, "Cut over").click()
        await_state(tab, "Succeeded")
        expect(tab.locator("#progress")).to_contain_text("1,000 documents")
        look("done")
