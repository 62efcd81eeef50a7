"""With real workers, Redis and a browser."""

import json

import pymongo
import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE, log_in, scrolls_sideways
from tests.support.databases import Hosted
from tests.support.logs import busy
from tests.support.waiting import until

pytestmark = pytest.mark.real

# A process that takes itself for another host, so that it has to ask the worker.
FROM_ANOTHER_HOST = """
import json
from django.conf import settings
from controlplane.refusals import Refusal
from insights.logs import pages, services
from insights.logs.filters import Filter
from provisioning.models import Database, Host

database = Database.objects.get(pk="{pk}")
member = services.members_of(database)[0]
settings.HOST_ID, services.HOST_ANSWER_SECONDS, services.DOWNLOAD_LINES = "elsewhere", 60, 2
text = b"".join(services.download(database, member, Filter.typed(search="far_away createCollection")))
member.host, services.HOST_ANSWER_SECONDS = Host(id="without-a-worker"), 0.5
try:
    services.read_log(database, member, pages.LogRange(), Filter())
except Refusal as refusal:
    print(json.dumps([text.decode(), refusal.code]))
"""


@pytest.fixture(scope="module")
def hosted(stack):
    with Hosted.create(stack, "8.0.23", "single") as created:
        yield created


def test_a_log_is_read_here_and_through_its_hosts_queue(stack, hosted):
    with pymongo.MongoClient(hosted.uri) as client:
        for number in range(5):
            client.get_database().create_collection(f"far_away_{number}")
    query = {"search": "far_away createCollection"}
    here = stack.api.get(f"databases/{hosted.id}/logs/download/", params=query).text
    printed = stack.manage("shell", "--no-imports", "-c", FROM_ANOTHER_HOST.format(pk=hosted.id))
    assert all(f"far_away_{number}" in here for number in range(5))
    assert json.loads(printed) == [here, "host_silent"]


def check_widths(page):
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        assert not scrolls_sideways(page)


@pytest.mark.slow
def test_the_logs_tab_follows_filters_pauses_and_downloads(stack, hosted, page):
    log_in(page, stack.url, *stack.login)
    page.goto(f"{stack.url}/databases/{hosted.id}/logs/")
    page.locator(".line summary").nth(2).click()
    check_widths(page)
    page.get_by_label("Search").fill("createCollection .live_")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_text("No line matches.")).to_be_visible()
    with pymongo.MongoClient(hosted.uri) as client:
        for name in ("live_one", "live_two"):
            client.get_database().create_collection(name)
            expect(page.locator(".line").first).to_contain_text(name)
    expect(page.get_by_text("No line matches.")).to_be_hidden()
    # As after a long time.
    page.locator(".line").last.evaluate(
        "line => { for (let n = 0; n < 1100; n++) line.after(line.cloneNode(true)); }"
    )
    expect(page.locator(".line")).to_have_count(1000)
    expect(page.get_by_role("link", name="Older lines")).to_be_visible()
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Go live")).to_be_visible()
    expect(page.locator(".line").first).to_contain_text("live_two")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert "live_one" in download.value.path().read_text()


@pytest.mark.slow
def test_churn_fires_an_alert_and_the_activity_tab_names_it_and_kills(stack, hosted, page):
    for _ in range(65):
        with pymongo.MongoClient(hosted.uri, appname="invoice-worker") as client:
            client.get_database().orders.insert_many({} for _ in range(50))

    def alerts():
        found = stack.api.get("alerts/", params={"database": hosted.id}).json()["results"]
        return [alert for alert in found if alert["kind"] == "connection_churn"]

    assert "invoice-worker" in json.dumps(until(alerts, timeout=170, interval=1))
    log_in(page, stack.url, *stack.login)
    page.goto(f"{stack.url}/databases/{hosted.id}/activity/")
    expect(page.locator("#churn")).to_contain_text('"invoice-worker" at 127.0.0.1, using PyMongo')
    client = pymongo.MongoClient(hosted.uri, appname="reports")
    with busy(client, client.get_database().name, "orders") as ended:
        kill = page.get_by_role("button", name="Kill the find on orders")
        kill.scroll_into_view_if_needed()
        check_widths(page)
        page.once("dialog", lambda dialog: dialog.accept())
        kill.click()
        until(lambda: ended)
    expect(page.get_by_text("Nothing is running.")).to_be_visible()
