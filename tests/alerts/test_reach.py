"""What the pages say of who was paged."""

import re

import pytest

from alerts.models import AlertChannel
from alerts.services import channels, responses
from tests.support.alerts.pages import words
from tests.support.alerts.scene import HOUR
from tests.support.pagerduty import KEY, OTHER_KEY, Answer

NO_FLEET_CHANNEL = "The fleet has no notification channel"


@pytest.fixture
def shown(browse_as, owner):
    return lambda url="/alerts/", user=owner: words(browse_as(user).get(url))


@pytest.mark.parametrize("status", [400, 503])
def test_one_of_three_channels_that_fails_is_counted_until_it_takes_it(
    scene, shown, mailbox, pagerduty, status
):
    scene.mail("a@example.com"), scene.mail("b@example.com"), scene.page()
    pagerduty.answers.append(Answer(status))
    for url in ("/alerts/", scene.fire().get_absolute_url()):
        assert "Sent to 2 of 3 channels." in shown(url)
        assert "Partly delivered" in shown(url)
        assert "Not delivered" not in shown(url)
    scene.tick(HOUR)
    assert "Sent to 3 channels." in shown()
    assert "delivered" not in shown()


def test_an_alert_that_no_channel_took_says_that_nobody_was_paged(scene, shown, pagerduty):
    scene.page()
    pagerduty.answers.append(Answer(400))
    scene.fire(deliver=False)
    assert "Being sent." in shown()
    scene.deliver()
    assert "Not delivered" in shown()
    assert "Nobody was paged: 1 channel failed." in shown()


def test_a_second_outage_is_told_from_the_first_also_in_the_history(scene, shown, pagerduty):
    scene.page()
    scene.fire()
    assert "Sent to 1 channel." in shown()
    scene.clear()
    scene.fire()
    assert (
        "Nobody was paged: already sent at 2031-03-04 09:40 UTC. Next page at 2031-03-04 21:40 UTC."
        in shown()
    )
    scene.clear()
    assert re.findall(r"Nobody was paged|Sent to \d", shown("/alerts/history/")) == [
        "Nobody was paged",
        "Sent to 1",
    ]


def test_a_second_outage_that_one_channel_paged_for_says_so(scene, shown, mailbox, pagerduty):
    scene.mail(), scene.page(page_on_return=True)
    scene.fire()
    scene.clear()
    assert "The next message to oncall@example.com goes at 2031-03-04 21:40" in shown(
        scene.fire().get_absolute_url()
    )
    assert "Sent to 1 of 2 channels." in shown()


def test_a_return_during_a_snooze_says_so(scene, shown, pagerduty):
    scene.page(page_on_return=True)
    responses.snooze(scene.fire(), 60, scene.user)
    scene.clear()
    scene.fire()
    assert "Nobody was paged: it is snoozed." in shown()


def test_a_customers_channel_does_not_count_for_an_operator(scene, shown, pagerduty, operator):
    scene.page()
    scene.fire()
    assert "Not sent to any of your channels." in shown(user=operator)


def test_a_reminder_to_an_open_incident_is_not_called_a_page(scene, shown, pagerduty, api_as, owner):
    scene.page()
    url = scene.fire().get_absolute_url()
    assert "The reminder at 2031-03-04 21:40 UTC is added to that incident's log, and pages nobody." in shown(
        url
    )
    assert "Next page" not in shown()
    scene.tick(12 * HOUR)
    assert shown("/alerts/deliveries/").count("gets a log entry, and nobody is paged") == 1
    deliveries = api_as(owner).get("/api/v1/deliveries/").json()["results"]
    assert [delivery["is_reminder"] for delivery in deliveries] == [True, False]


def test_an_operators_form_covers_the_fleet_by_default(scene, browse_as, operator, pagerduty):
    client, url = browse_as(operator), "/alerts/settings/new/pagerduty/"
    form = client.get(url).context["form"]
    defaults = {name: form[name].value() for name in ("owner", "region")}
    client.post(url, defaults | {"min_severity": "warning", "routing_key": KEY})
    scene.fire()
    assert (AlertChannel.objects.get().team, pagerduty.actions) == (None, ["trigger"])


@pytest.mark.parametrize("url", ["/alerts/", "/alerts/settings/"])
def test_operators_are_warned_until_the_fleet_has_a_channel_that_can_deliver(scene, shown, operator, url):
    scene.page()
    channels.add(operator, operator.memberships.get().team, "pagerduty", OTHER_KEY)
    channels.add(operator, None, "email", "without-a-mail-server@example.com")
    assert NO_FLEET_CHANNEL in shown(url, operator)
    assert NO_FLEET_CHANNEL not in shown(url)
    channels.add(operator, None, "pagerduty", OTHER_KEY)
    assert NO_FLEET_CHANNEL not in shown(url, operator)
