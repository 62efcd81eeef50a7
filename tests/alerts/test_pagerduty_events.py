"""Acknowledging in PagerDuty, with events shaped and signed as its V3 webhooks document."""

import hashlib
import hmac
import json
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.utils import timezone

from alerts.models import Alert, AlertChannel
from alerts.services import channels
from provisioning.models import Database
from tests.support.alerts.pages import words
from tests.support.alerts.scene import HOUR
from tests.support.pagerduty import KEY, OTHER_KEY

SECRET, FLEET_SECRET = "t" * 64, "f" * 64


@pytest.fixture
def channel(scene, pagerduty):
    return scene.page(signing_secret=SECRET)


@pytest.fixture
def fleet(scene, pagerduty, operator):
    return channels.add(operator, None, "pagerduty", OTHER_KEY, signing_secret=FLEET_SECRET)


def event_of(trigger, kind="acknowledged", **data):
    incident = {"id": "PGR0VU2", "type": "incident", "status": kind, "incident_key": trigger["dedup_key"]}
    event = {
        "id": "5ac64822-4adc-4fda-ade0-410becf0de4f",
        "event_type": f"incident.{kind}",
        "resource_type": "incident",
        "occurred_at": timezone.now().isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "agent": {"id": "PLH1HKV", "summary": "Ann <Lee>", "type": "user_reference"},
        "client": None,
        "data": incident | {"title": trigger["payload"]["summary"]} | data,
    }
    return json.dumps({"event": event}).encode()


def send(channel, body, secret=SECRET):
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    headers = {"X-PagerDuty-Signature": f"v1={'0' * 64},v1={signature}"}
    path = urlsplit(channel.acknowledge_url).path
    return Client(enforce_csrf_checks=True).post(path, body, "application/json", headers=headers).status_code


def trigger_to(pagerduty, key=KEY):
    return [trigger for trigger in pagerduty.triggers() if trigger["routing_key"] == key][-1]


def states():
    return dict(Alert.objects.open().values_list("audience", "state"))


@pytest.mark.parametrize("data", [{}, {"incident_key": None}, {"title": "Renamed"}])
def test_an_acknowledge_ends_the_reminders(data, scene, pagerduty, channel, api_as, browse_as, owner):
    alert = scene.fire()
    assert send(channel, event_of(trigger_to(pagerduty), **data)) == 204
    scene.run(13 * HOUR, step=HOUR)
    assert pagerduty.actions == ["trigger"]
    shown = api_as(owner).get(f"/api/v1/alerts/{alert.pk}/").json()
    assert (shown["state"], shown["acknowledged_via"]) == ("acknowledged", "Ann <Lee> in PagerDuty")
    assert "by Ann &lt;Lee&gt; in PagerDuty" in words(browse_as(owner).get(alert.get_absolute_url()))
    scene.clear()
    assert pagerduty.actions == ["trigger", "resolve"]


def test_the_teams_other_channels_hear_of_it(scene, pagerduty, channel, receiver, add_channel):
    add_channel("slack")
    scene.fire()
    send(channel, event_of(trigger_to(pagerduty)))
    scene.tick()
    assert "Acknowledged by Ann &lt;Lee&gt; in PagerDuty." in receiver.requests[-1].json["text"]


def test_a_team_cannot_silence_on_call(scene, pagerduty, channel, fleet):
    scene.fire()
    of_fleet = event_of(trigger_to(pagerduty, OTHER_KEY))
    assert (send(fleet, of_fleet), send(channel, of_fleet)) == (401, 204)
    assert states() == {"everyone": "firing"}
    send(channel, event_of(trigger_to(pagerduty)))
    scene.run(13 * HOUR, step=HOUR)
    assert states() == {"team": "acknowledged", "operators": "firing"}
    assert [e["event_action"] for e in pagerduty.events if e["routing_key"] == OTHER_KEY] == ["trigger"] * 2


def test_on_call_answers_only_for_the_operators(scene, pagerduty, channel, fleet, api_as, owner):
    scene.fire()
    send(fleet, event_of(trigger_to(pagerduty, OTHER_KEY)), FLEET_SECRET)
    assert states() == {"team": "firing", "operators": "acknowledged"}
    assert "Lee" not in api_as(owner).get("/api/v1/events/").text + api_as(owner).get("/api/v1/alerts/").text


def test_another_team_reaches_no_alert(scene, pagerduty, channel, outsider, other_team):
    theirs = channels.add(outsider, other_team, "pagerduty", OTHER_KEY, signing_secret=SECRET)
    scene.fire()
    assert (send(theirs, event_of(trigger_to(pagerduty))), states()) == (204, {"everyone": "firing"})


def test_a_reference_in_a_name_is_not_taken_for_the_incidents(scene, pagerduty, fleet):
    scene.fire()
    reference = trigger_to(pagerduty, OTHER_KEY)["payload"]["summary"][-18:]
    other = scene.add_database(f"x {reference}")
    scene.end_operation("failed", database=other, reason="y" * 2000 + reference)
    scene.tick()
    send(fleet, event_of(trigger_to(pagerduty, OTHER_KEY), incident_key=None), FLEET_SECRET)
    assert Database.objects.get(alerts__state="acknowledged") == other


def test_nor_in_an_incident_from_before_the_channel_had_its_secret(scene, pagerduty, fleet, operator):
    scene.fire()
    reference = trigger_to(pagerduty, OTHER_KEY)["payload"]["summary"][-18:]
    channels.change(operator, fleet, signing_secret="")
    scene.end_operation("failed", database=scene.add_database("blog"), reason=reference)
    scene.tick()
    channels.change(operator, fleet, signing_secret=FLEET_SECRET)
    trigger = trigger_to(pagerduty, OTHER_KEY)
    assert "blog" in trigger["payload"]["summary"]
    assert send(fleet, event_of(trigger, incident_key=None), FLEET_SECRET) == 204
    assert not Alert.objects.filter(state="acknowledged").exists()


def test_a_late_event_does_not_acknowledge_the_next_occurrence(scene, pagerduty, channel):
    scene.fire()
    late = event_of(trigger_to(pagerduty))
    scene.clear()
    scene.fire()
    assert (send(channel, late), states()) == (204, {"everyone": "firing"})


def test_it_fires_again_when_the_acknowledgement_times_out(scene, pagerduty, channel):
    scene.fire()
    send(channel, first := event_of(trigger_to(pagerduty)))
    scene.tick(1800)
    send(channel, event_of(trigger_to(pagerduty), "unacknowledged"))
    send(channel, first)
    scene.tick()
    assert (states()["team"], pagerduty.actions) == ("firing", ["trigger"])


def test_an_acknowledge_made_here_stays(scene, pagerduty, channel, api_as, owner):
    api_as(owner).post(f"/api/v1/alerts/{scene.fire().pk}/acknowledge/")
    for kind in ("acknowledged", "unacknowledged", "resolved", "annotated"):
        scene.tick()
        assert send(channel, event_of(trigger_to(pagerduty), kind)) == 204
    assert Alert.objects.get(state="acknowledged", acknowledged_via="").acknowledged_by == owner
    assert pagerduty.actions == ["trigger", "acknowledge"]


def test_without_the_right_secret_nothing_is_taken(scene, pagerduty, channel, api_as, owner):
    scene.fire()
    body, route = event_of(trigger_to(pagerduty)), f"/api/v1/alert-channels/{channel.pk}/"
    assert send(channel, body, "w" * 64) == 401
    assert not api_as(owner).patch(route, {"signing_secret": ""}, format="json").json()["has_signing_secret"]
    assert (send(channel, body), send(channel, body, ""), states()) == (401, 401, {"everyone": "firing"})


@pytest.mark.parametrize("body", [b"", b"[]", b'{"event": {"event_type": 1}}', b'{"messages": []}', b"\xff"])
def test_a_signed_body_that_is_no_event_is_refused(body, channel):
    assert send(channel, body) == 400


def test_pagerdutys_test_event_is_taken(channel):
    data = {"message": "Hello from your friend Pagey!", "type": "ping"}
    event = {
        "event_type": "pagey.ping",
        "occurred_at": "2031-03-04T09:40:00.000Z",
        "agent": None,
        "data": data,
    }
    assert send(channel, json.dumps({"event": event}).encode()) == 204


def test_the_page_gives_the_url_and_takes_the_secret(scene, browse_as, api_as, owner):
    channel, browser = scene.page(), browse_as(owner)
    page = f"/alerts/settings/{channel.pk}/"
    assert channel.acknowledge_url in browser.get(page).text
    for typed in (f" {SECRET}\n", ""):
        browser.post(page, {"min_severity": "warning", "signing_secret": typed})
        assert AlertChannel.objects.get().signing_secret == SECRET
    again = api_as(owner).post(
        "/api/v1/alert-channels/", {"kind": "pagerduty", "routing_key": KEY}, format="json"
    )
    assert (again.status_code, SECRET in again.text + browser.get(page).text) == (201, False)
