"""The Logs and Charts tabs in a real browser, in another zone than the server's."""

import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.logs import NOON, append, line

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.django_db(transaction=True)]
ZONE = "Asia/Kathmandu"


@pytest.fixture
def tab(chromium, live_server, browse_as, viewer, settings):
    cookie = browse_as(viewer).cookies[settings.SESSION_COOKIE_NAME]
    with chromium.new_context(timezone_id=ZONE, base_url=live_server.url) as context:
        context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": live_server.url}])
        yield context.new_page()


def test_the_first_page_its_polled_lines_and_a_typed_time_are_in_the_browsers_zone(tab, shop, log):
    append(log, line("early", at=NOON), line("late", at=NOON + 600))
    tab.goto(f"/databases/{shop.pk}/logs/", wait_until="commit")
    times = tab.locator(".line time")
    expect(times).to_have_text(["2026-03-01 17:55:00 UTC+05:45", "2026-03-01 17:45:00 UTC+05:45"])
    append(log, line("polled", at=NOON + 1200))
    expect(times.first).to_have_text("2026-03-01 18:05:00 UTC+05:45")

    for typed, left in (("2026-03-01 17:50", 2), (times.first.inner_text(), 1)):
        tab.get_by_label("Since").fill(typed)
        tab.get_by_role("button", name="Filter").click()
        expect(times).to_have_count(left)


def test_charts_print_the_browsers_zone(tab, shop):
    tab.goto(f"/databases/{shop.pk}/charts/", wait_until="commit")
    expect(tab.get_by_text(re.compile("Times are in Asia/Kath?mandu"))).to_be_attached()
    now = int(time.time())
    midnight = datetime(2026, 3, 1, tzinfo=ZoneInfo(ZONE)).timestamp()
    printed = tab.evaluate(
        """async ([now, midnight]) => {
          const { moment, tick } = await import("/static/insights/units.js");
          return [moment(now, 10), tick(midnight, 3600), tick(midnight + 3600, 3600)];
        }""",
        [now, midnight],
    )
    assert printed == [f"{datetime.fromtimestamp(now, ZoneInfo(ZONE)):%F %T}", "1 Mar", "01:00"]
