"""A rehearsal that records reads, from the plan to its report."""

import pytest
from playwright.sync_api import expect

from tests.support.backups import data_of
from tests.support.browser import await_state, button, fits_a_phone
from tests.support.databases import Hosted
from tests.support.rehearsals import VALUE, fill_legacy, settings_of
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_customer_consents_and_sees_the_query_that_8_0_answers_differently(tab, stack):
    hosted = Hosted.create(stack, name="Browser legacy", plan="single")
    with data_of(hosted) as data, hosted.servers[0].client() as server:
        fill_legacy(data.legacy)
        tab.goto(f"{stack.url}/databases/{hosted.id}/admin/change-version/?version=8.0.23")
        expect(tab.locator("#rehearse")).to_contain_text("If you agree")
        button(tab, "Rehearse").click()
        tab.get_by_label("Record my application's reads").check()
        tab.get_by_label("Record for").fill("5")
        assert fits_a_phone(tab)
        button(tab, "Start the rehearsal").click()
        until(lambda: settings_of(server[data.name])[0] == 2, timeout=120)
        list(data.legacy.find({"f": None}))
        data.legacy.find_one({"email": VALUE})
    await_state(tab, "Succeeded")
    for shown in ("legacy.find({ f: null })", "Result", "Finds 3", "Finds 2"):
        expect(tab.locator("#differences")).to_contain_text(shown)
    assert VALUE not in tab.content()
    assert fits_a_phone(tab)
