import pytest
from playwright.sync_api import expect

from tests.fixtures.stack import BRISK
from tests.support.browser import DESKTOP, PHONE, log_in, scrolls_sideways
from tests.support.databases import Hosted
from tests.support.pki import Pki
from tests.support.stack import Stack
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow]


def require_fit(page):
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        assert not scrolls_sideways(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_tls_an_allow_list_and_an_operators_certificate_from_the_pages(page):
    with Stack(BRISK) as stack, Hosted.create(stack, "8.0.23", "single") as hosted:
        log_in(page, stack.url, *stack.login)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(tab := f"{stack.url}/databases/{hosted.id}/security/")
        require_fit(page)
        press(page, "Change TLS")
        page.wait_for_url("**/operations/**")
        assert stack.wait(hosted.operations[0])["state"] == "succeeded"
        page.goto(tab)
        with page.expect_download() as download:
            press(page, "Download")
        assert download.value.suggested_filename == "changeover-ca.pem"
        with Writer(hosted.uri.partition("&tls=")[0]):
            press(page, "Change TLS")
            expect(page.locator("#tls")).to_contain_text("would shut out writer at 127.0.0.1")
            require_fit(page)
            page.get_by_label("Addresses").fill("127.0.0.1, 203.0.113.0/24")
            press(page, "Save the list")
            expect(page.locator("#allow-list h2")).to_contain_text("In force")
            press(page, "Show applications")
            expect(page.locator("#clients tbody")).to_contain_text("Without TLS")
        require_fit(page)

        page.goto(f"{stack.url}/hosts/{stack.api.get('hosts/').json()['results'][0]['id']}/")
        press(page, "Certificate")
        pki = Pki()
        body = pki.body(pki.leaf())
        page.get_by_label("Certificate and chain").fill(body["certificate"])
        key = {"name": "key.pem", "mimeType": "text/plain", "buffer": body["key"].encode()}
        page.get_by_label("Or the key's file").set_input_files(key)
        press(page, "Check and install")
        expect(page.locator("#staged")).to_contain_text("Example Issuing")
        require_fit(page)
