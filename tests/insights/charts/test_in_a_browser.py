import time

import pytest
from playwright.sync_api import expect

from controlplane.accounts.models import Event
from insights.charts.catalogue import CHARTS
from tests.support import past_samples
from tests.support.accounts import PASSWORD
from tests.support.browser import PHONE, log_in, scrolls_sideways

pytestmark = pytest.mark.real

# Whether the canvas holds a pixel of the colour of this CSS variable.
IS_PAINTED = """(canvas, name) => {
  const colour = getComputedStyle(canvas).getPropertyValue(name);
  const wanted = colour.match(/\\w\\w/g).map((hex) => parseInt(hex, 16));
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.some((_, n) => n % 4 === 0 && wanted.every((part, k) => Math.abs(data[n + k] - part) < 6));
}"""


def test_charts_are_drawn_marked_and_kept_current(page, live_server, shop, viewer):
    page.clock.install()
    log_in(page, live_server.url, viewer.email, PASSWORD)
    page.goto(f"{live_server.url}/databases/{shop.pk}/charts/")
    expect(page.get_by_text("No samples yet")).to_be_visible()

    now = time.time()
    past_samples.fill_every_tier(shop, now - 10)
    message = "<b>db2</b> was elected primary."
    Event.objects.create(
        database_id=shop.id,
        kind="deployment.election",
        message=message,
        created_at=past_samples.at(now - 1800),
    )
    page.clock.fast_forward(10_000)
    expect(page.locator(".chart canvas")).to_have_count(len(CHARTS))
    expect(page.get_by_text("No samples yet")).to_be_hidden()

    past_samples.live_through(shop.deployment.members.first(), [now + 0.001], connections=777)
    page.clock.fast_forward(10_000)
    chart = page.locator("[data-chart=connections]")
    expect(chart.locator(".u-series", has_text="db1:27017")).to_contain_text("777")
    chart.locator(".u-over").hover()
    expect(chart.locator(".byline")).to_have_text(message)
    assert chart.locator("canvas").evaluate(IS_PAINTED, "--line-0")
    assert not chart.locator("canvas").evaluate(IS_PAINTED, "--line-3")

    page.get_by_role("link", name="1 year").click()
    page.get_by_label("Member").select_option("db2:27017")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("[data-chart=operations] h2")).to_contain_text("on db2:27017")
    expect(page.get_by_role("link", name="1 year")).to_have_attribute("aria-current", "true")

    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("() => document.querySelector('.chart canvas').clientWidth <= 340")
    assert not scrolls_sideways(page)


def test_a_new_databases_first_minutes_fill_the_chart(page, live_server, shop, viewer):
    now = time.time()
    past_samples.live_through(
        shop.deployment.members.first(), [now - n for n in range(400, 0, -5)], connections=777
    )
    log_in(page, live_server.url, viewer.email, PASSWORD)
    page.goto(f"{live_server.url}/databases/{shop.pk}/charts/")
    chart = page.locator("[data-chart=connections]")
    chart.locator(".u-over").hover()
    expect(chart.locator(".u-series", has_text="db1:27017")).to_contain_text("777")


@pytest.mark.slow
def test_a_link_from_an_alert_scrolls_to_its_chart(page, live_server, shop, viewer):
    past_samples.fill_every_tier(shop, time.time() - 10)
    page.set_viewport_size(PHONE)
    log_in(page, live_server.url, viewer.email, PASSWORD)
    page.goto(f"{live_server.url}/databases/{shop.pk}/charts/#disk_used")
    expect(page.locator("[data-chart=disk_used]")).to_be_in_viewport(ratio=1)
