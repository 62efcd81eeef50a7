"""PagerDuty's service regions. Each is a server on loopback here."""

import pytest

from alerts.models import AlertChannel
from alerts.services import channels
from alerts.transports.pagerduty import REGION_URLS, default_region, events_url
from tests.support.pagerduty import KEY, PagerDutyServer

URL = "/api/v1/alert-channels/"
US, EU = REGION_URLS["us"], REGION_URLS["eu"]
PROXY = "https://proxy.example.com/v2/enqueue"


@pytest.fixture
def europe(pagerduty, monkeypatch):
    """`pagerduty` is then the US region."""
    with PagerDutyServer() as server:
        monkeypatch.setitem(REGION_URLS, "us", pagerduty.url)
        monkeypatch.setitem(REGION_URLS, "eu", server.url)
        yield server


@pytest.mark.parametrize(
    ("configured", "default", "urls"),
    [(US, "us", [US, US, EU]), (EU, "eu", [EU, US, EU]), (PROXY, "us", [PROXY] * 3), ("", "us", [""] * 3)],
)
def test_the_setting_names_the_default_region_or_takes_every_event(settings, configured, default, urls):
    settings.PAGERDUTY_EVENTS_URL = configured
    assert (default_region(), [events_url(region) for region in ("", "us", "eu")]) == (default, urls)


def test_a_channel_that_moves_is_paged_in_its_new_region_and_resolved_in_both(
    scene, pagerduty, europe, api_as, owner
):
    made = api_as(owner).post(URL, {"kind": "pagerduty", "routing_key": KEY}).json()
    scene.fire()
    moved = api_as(owner).patch(f"{URL}{made['id']}/", {"region": "eu"}).json()
    scene.tick()
    scene.clear()
    assert (made["region"], moved["region"]) == ("us", "eu")
    assert pagerduty.actions == europe.actions == ["trigger", "resolve"]
    channels.send_test(owner, AlertChannel.objects.get())
    scene.deliver()
    assert (len(pagerduty.triggers("test")), len(europe.triggers("test"))) == (0, 1)


def test_a_pasted_integration_url_gives_its_region(browse_as, owner, team):
    form = {"owner": team.pk, "region": "us", "min_severity": "warning"}
    pasted = f" https://events.EU.pagerduty.com/integration/{KEY}/enqueue\n"
    browse_as(owner).post("/alerts/settings/new/pagerduty/", form | {"routing_key": pasted})
    assert AlertChannel.objects.values_list("region", flat=True).get() == "eu"
    assert "(EU)" in browse_as(owner).get("/alerts/settings/").text


def test_saving_a_channel_that_has_no_region_stored_pages_nobody_again(scene, pagerduty):
    channel = scene.page()
    AlertChannel.objects.update(region="")
    scene.fire()
    channels.change(scene.user, channel, region="us")
    scene.tick()
    assert pagerduty.actions == ["trigger"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"kind": "email", "address": "oncall@example.com", "region": "eu"}, "wrong_destination"),
        ({"kind": "pagerduty", "routing_key": KEY, "region": "mars"}, "invalid_choice"),
    ],
)
def test_a_region_that_makes_no_sense_is_refused(api_as, owner, body, code):
    assert api_as(owner).post(URL, body).json()["code"] == code
