"""The page of a version change finishes every check before it asks for confirmation."""

import pytest
from playwright.sync_api import expect

from tests.fixtures.stack import BRISK
from tests.support.browser import await_state, button, fits_a_phone, log_in
from tests.support.databases import Hosted
from tests.support.old_drivers import handshake
from tests.support.stack import Stack

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_the_page_installs_the_version_and_asks_before_it_breaks_an_application(page):
    with Stack(BRISK, versions=["8.0.23"]) as stack:
        hosted = Hosted.create(stack, "8.0.23", plan="single")
        log_in(page, stack.url, *stack.login)
        with (
            handshake(hosted.servers[0].address, "billing", "mongo-java-driver", "3.12.14"),
            handshake(hosted.servers[0].address, "reports", "mongo-ruby-driver", "2.5.1"),
        ):
            page.goto(f"{stack.url}/databases/{hosted.id}/admin/change-version/?version=8.3.7")
            expect(page.locator("#plan")).to_contain_text("Finishing the checks. Installing MongoDB 8.3.7")
            confirm = button(page, "Confirm: change to 8.3.7")
            expect(confirm).to_have_count(0)
            expect(confirm).to_be_visible(timeout=600_000)
            expect(page.locator("#checks")).not_to_contain_text("Not checked yet")
            expect(page.locator("#plan")).to_contain_text("This will stop working: billing at 127.0.0.1.")
            assert fits_a_phone(page)
            page.get_by_label("what is named above will stop working").check()
            confirm.click()
            await_state(page, "Succeeded")
        assert hosted.versions == ["8.3.7"]
