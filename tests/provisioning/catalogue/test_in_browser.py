import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, log_in, open_section, scrolls_sideways, tab_to
from tests.support.databases import Hosted
from tests.support.downloads import serving, tarball_of
from tests.support.programs import shared_mongod
from tests.support.stack import Stack

pytestmark = pytest.mark.real


@pytest.mark.slow
def test_an_operator_replaces_a_source_with_a_tarball_and_a_database_runs_on_it(page):
    launcher = f'#!/bin/sh\nexec {shared_mongod("8.3.7")} "$@"\n'
    with Stack(versions=[]) as stack, serving(tarball_of({"mongodb/bin/mongod": launcher})) as download:
        page.set_viewport_size(PHONE)
        log_in(page, stack.url, *stack.login)
        open_section(page, "Versions")
        page.get_by_role("button", name="Edit 8.3.7").click()
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Delete 8.3.7").click()
        expect(page.get_by_text("Deleted 8.3.7.")).to_be_visible()

        for label, text in [
            ("Version", "v8.3.7"),
            ("Tarball URL", download.url),
            ("Tarball SHA-256", "0" * 63),
        ]:
            tab_to(page, page.get_by_label(label, exact=True))
            page.keyboard.type(text)
        page.keyboard.press("Enter")
        checksum = page.get_by_label("Tarball SHA-256")
        expect(checksum).to_have_attribute("aria-invalid", "true")
        expect(checksum).to_be_focused()
        checksum.fill("0" * 64)
        checksum.press("Enter")
        expect(page.get_by_text("Added 8.3.7.")).to_be_visible()
        assert not scrolls_sideways(page)

        failed = stack.wait(
            stack.api.post("databases/", json={"name": "a", "plan": "single", "version": "8.3"})
        )
        assert failed["state"] == "failed"
        assert f"but the catalogue expects {'0' * 64}" in failed["reason"]

        page.get_by_role("button", name="Edit 8.3.7").click()
        checksum.fill(f"{download.release('8.3.7').sha256}  mongodb.tgz")
        assert not scrolls_sideways(page)
        checksum.press("Enter")
        page.get_by_role("button", name="Make default: 8.3.7").click()
        expect(page.get_by_text("8.3.7 is now the default.")).to_be_visible()
        assert Hosted.create(stack, "", "single").versions == ["8.3.7"]
        page.reload()
        expect(
            page.get_by_role("row").filter(has_text="8.3.7").locator('[data-label="Installed here"]')
        ).to_have_text("Yes")
