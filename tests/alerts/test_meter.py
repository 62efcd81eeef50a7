"""One message per unique alert per channel in 12 hours, judged by what the far side received."""

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from alerts.models import Alert, Delivery, Meter
from alerts.services import channels, responses
from provisioning.models import Database
from tests.support.alerts.scene import DOWN, HOUR
from tests.support.pagerduty import KEY, OTHER_KEY, Answer


def test_an_alert_that_keeps_firing_is_sent_again_only_when_twelve_hours_end(scene, mailbox, pagerduty):
    scene.mail()
    scene.page()
    scene.fire()
    scene.tick(12 * HOUR - 1)
    assert (len(mailbox.messages), pagerduty.actions) == (1, ["trigger"])
    scene.tick(1)
    scene.tick(HOUR)
    assert (len(mailbox.messages), pagerduty.actions) == (2, ["trigger", "trigger"])
    assert len(pagerduty.incidents) == 1


def test_a_return_after_three_hours_is_shown_at_once_and_sent_when_twelve_end(
    scene, mailbox, browse_as, owner
):
    scene.mail()
    scene.fire()
    scene.clear()
    scene.tick(3 * HOUR)
    again = scene.fire()
    assert (Alert.objects.count(), len(mailbox.messages)) == (2, 1)
    assert scene.log == [("trigger", "sent"), ("trigger", "metered")]
    for url in ("/alerts/", again.get_absolute_url()):
        shown = strip_tags(browse_as(owner).get(url).text)
        assert (
            "Nobody was paged: already sent at 2031-03-04 09:40 UTC. Next page at 2031-03-04 21:40 UTC."
            in shown
        )
    scene.tick(9 * HOUR)
    assert len(mailbox.messages) == 2


def test_a_return_that_is_over_before_twelve_hours_end_is_never_sent(scene, pagerduty):
    scene.page()
    for _ in range(3):
        scene.fire()
        scene.clear()
    scene.tick(13 * HOUR)
    assert pagerduty.actions == ["trigger", "resolve"]
    assert scene.log.count(("trigger", "metered")) == 2


def test_a_channel_that_opted_in_hears_at_once_of_a_critical_return_but_not_of_a_warning(scene, pagerduty):
    scene.page(page_on_return=True)
    scene.page(OTHER_KEY)
    scene.tune("replication_lag", hold_seconds=0, clear_seconds=0)
    for _ in range(2):
        scene.set(scene.third, lag=90)
        scene.fire()
        scene.tick(HOUR)
        scene.clear()
    assert sorted(event["routing_key"] for event in pagerduty.triggers("member_down")) == [
        KEY,
        KEY,
        OTHER_KEY,
    ]
    assert len(pagerduty.triggers("replication_lag")) == 2
    assert not pagerduty.incidents


@pytest.mark.parametrize("minutes", [6, pytest.param(60, marks=pytest.mark.slow)])
def test_a_condition_that_flips_every_twenty_seconds_is_one_alert_and_one_page(scene, pagerduty, minutes):
    scene.page()
    for _ in range(minutes * 60 // 40):
        scene.set(scene.secondary, **DOWN)
        scene.run(20, deliver=False)
        scene.heal()
        scene.run(20, deliver=False)
        scene.deliver()
    assert (Alert.objects.count(), pagerduty.actions) == (1, ["trigger"])


def test_a_warning_that_turns_critical_is_a_new_alert(scene, pagerduty):
    scene.page()
    scene.set(scene.secondary, lag=90)
    scene.run(90, step=30)
    responses.acknowledge(Alert.objects.get(), scene.user)
    scene.set(scene.secondary, lag=900)
    scene.run(90, step=30)
    warning, critical = pagerduty.triggers()
    assert [event["payload"]["severity"] for event in (warning, critical)] == ["warning", "critical"]
    assert pagerduty.incidents == {(KEY, critical["dedup_key"]): "triggered"}
    assert {alert.resolution for alert in Alert.objects.filter(severity="warning")} == {"escalated"}

    scene.set(scene.secondary, lag=90)
    scene.run(150, step=30)
    assert scene.open == [("replication_lag", "warning")]
    assert len(pagerduty.triggers()) == 2


def lag_through(scene, *lags):
    scene.tune("replication_lag", hold_seconds=0, clear_seconds=0)
    for lag in lags:
        scene.set(scene.secondary, lag=lag)
        scene.tick()
        yield lag


@pytest.mark.parametrize("lags", [(900, 90, 900), (90, 900, 90), (900, 90) * 3, (90, 900) * 3])
def test_trouble_that_changes_severity_has_an_incident_until_it_is_over(scene, pagerduty, lags):
    scene.page()
    for _ in lag_through(scene, *lags):
        assert len(pagerduty.incidents) == 1
    assert pagerduty.actions == ["trigger", "trigger", "resolve"]
    scene.clear()
    assert (pagerduty.actions[3:], pagerduty.incidents) == (["resolve"], {})


@pytest.mark.parametrize("lags", [(900, 90, 900), (90, 900, 90, 900)])
def test_an_incident_that_stood_in_gives_way_to_a_new_one_when_twelve_hours_end(scene, pagerduty, lags):
    scene.page()
    list(lag_through(scene, *lags))
    scene.tick(12 * HOUR)
    assert sorted(pagerduty.actions[3:]) == ["resolve", "trigger"]
    page = pagerduty.triggers()[-1]
    assert page["payload"]["severity"] == "critical"
    assert pagerduty.incidents == {(KEY, page["dedup_key"]): "triggered"}


def test_an_incident_that_stands_in_follows_an_acknowledge_and_goes_with_its_channel(scene, pagerduty):
    channel = scene.page()
    list(lag_through(scene, 900, 90, 900))
    responses.acknowledge(Alert.objects.open().get(), scene.user)
    scene.deliver()
    assert list(pagerduty.incidents.values()) == ["acknowledged"]
    channels.delete(scene.user, channel)
    scene.deliver()
    assert not pagerduty.incidents


def test_a_channel_for_critical_alerts_is_told_resolved_when_only_a_warning_is_left(scene, pagerduty):
    scene.page(min_severity="critical")
    list(lag_through(scene, 900, 90))
    assert pagerduty.actions == ["trigger", "resolve"]


def test_a_resolve_that_is_not_through_yet_waits_when_the_alert_is_back_and_held(scene, pagerduty):
    scene.page()
    scene.fire()
    pagerduty.standing_answer = Answer(500)
    scene.clear()
    scene.fire()
    pagerduty.standing_answer = None
    scene.tick(300)
    assert pagerduty.actions == ["trigger"]
    scene.clear()
    assert pagerduty.actions == ["trigger", "resolve"]


def test_two_databases_have_two_keys_and_a_repeat_with_a_new_value_has_the_same(scene, pagerduty):
    scene.page()
    scene.set(scene.add_database("blog").deployment.members.last(), lag=70)
    scene.set(scene.secondary, lag=70)
    scene.run(90, step=30)
    keys = {event["payload"]["source"]: event["dedup_key"] for event in pagerduty.triggers()}
    assert keys["shop"] != keys["blog"]
    scene.heal()
    scene.run(150, step=30)
    scene.tick(12 * HOUR)
    scene.set(scene.secondary, lag=140)
    scene.run(90, step=30)
    assert "140 seconds" in pagerduty.events[-1]["payload"]["summary"]
    assert pagerduty.events[-1]["dedup_key"] == keys["shop"]


def test_twelve_hours_start_at_the_send_that_succeeds(scene, pagerduty):
    scene.page()
    pagerduty.standing_answer = Answer(503)
    scene.fire()
    assert Meter.objects.get().sent_at is None
    pagerduty.standing_answer = None
    scene.tick(2 * HOUR)
    scene.tick(12 * HOUR - 1)
    assert pagerduty.actions == ["trigger"]
    scene.tick(1)
    assert pagerduty.actions == ["trigger", "trigger"]


def test_an_acknowledged_alert_is_acknowledged_in_pagerduty_and_not_sent_again(scene, pagerduty, mailbox):
    scene.page()
    scene.mail()
    responses.acknowledge(scene.fire(), scene.user)
    scene.tick(30 * HOUR)
    assert list(pagerduty.incidents.values()) == ["acknowledged"]
    scene.clear()
    assert (pagerduty.actions, len(mailbox.messages)) == (["trigger", "acknowledge", "resolve"], 1)
    assert scene.fire().state == "firing"
    assert len(mailbox.messages) == 2


def test_a_snooze_holds_past_twelve_hours_and_through_a_return(scene, pagerduty):
    scene.page(page_on_return=True)
    responses.snooze(scene.fire(), 24 * 60, scene.user)
    scene.tick(13 * HOUR)
    scene.clear()
    assert scene.fire().is_snoozed
    assert len(pagerduty.triggers()) == 1
    scene.tick(11 * HOUR)
    assert len(pagerduty.triggers()) == 2


def test_ending_a_snooze_sends_what_is_due(scene, pagerduty):
    scene.page()
    alert = scene.fire(deliver=False)
    responses.snooze(alert, 60, scene.user)
    scene.tick()
    assert scene.log == [("trigger", "metered")]
    responses.snooze(alert, 0, scene.user)
    scene.deliver()
    assert pagerduty.actions == ["trigger"]


INTERVENTIONS = {
    "snoozed": lambda scene, _: responses.snooze(Alert.objects.get(), 600, scene.user),
    "rule off": lambda scene, _: scene.tune("member_down", enabled=False),
    "database deleted": lambda *_: Database.objects.update(deleted_at=timezone.now()),
    "channel deleted": lambda scene, channel: channels.delete(scene.user, channel),
    "key changed": lambda scene, channel: channels.change(scene.user, channel, OTHER_KEY),
    "severity raised": lambda scene, channel: channels.change(scene.user, channel, min_severity="critical"),
}


@pytest.mark.parametrize("intervention", INTERVENTIONS)
def test_whatever_happens_after_a_page_it_is_resolved_with_the_same_keys(scene, pagerduty, intervention):
    scene.tune("member_down", severity="warning")
    channel = scene.page()
    scene.fire()
    INTERVENTIONS[intervention](scene, channel)
    scene.tick()
    scene.clear()
    own = [
        (event["event_action"], event["dedup_key"])
        for event in pagerduty.events
        if event["routing_key"] == KEY
    ]
    assert own == [("trigger", own[0][1]), ("resolve", own[0][1])]
    assert not pagerduty.incidents
    assert not Meter.objects.filter(retired=True).exclude(destination="").exists()


def test_a_new_channel_or_a_new_key_hears_of_what_is_already_firing(scene, pagerduty):
    scene.fire()
    channel = scene.page()
    scene.deliver()
    channels.change(scene.user, channel, f" {KEY} ", page_on_return=True)
    scene.deliver()
    channels.change(scene.user, channel, OTHER_KEY)
    scene.deliver()
    assert [event["routing_key"] for event in pagerduty.events] == [KEY, OTHER_KEY]


def test_going_back_to_an_address_keeps_its_twelve_hours(scene, mailbox):
    channel = scene.mail("a@example.com")
    scene.fire()
    for name in "baba":
        channels.change(scene.user, channel, f"{name}@example.com")
        scene.tick()
    channels.delete(scene.user, channel)
    scene.mail("a@example.com")
    scene.tick()
    assert [message["To"][0] for message in mailbox.messages] == ["a", "b"]
    scene.tick(12 * HOUR)
    assert [message["To"][0] for message in mailbox.messages] == ["a", "b", "a"]


def test_going_back_to_a_key_keeps_its_incident_and_holds_a_return(scene, pagerduty):
    channel = scene.page()
    scene.fire()
    for key in (OTHER_KEY, KEY):
        channels.change(scene.user, channel, key)
        scene.tick()
    scene.clear()
    scene.fire()
    assert (pagerduty.actions, pagerduty.incidents) == (["trigger", "trigger", "resolve", "resolve"], {})


def test_a_deleted_channel_is_sent_nothing_that_was_waiting(scene, pagerduty):
    channel = scene.page()
    scene.fire(deliver=False)
    channels.delete(scene.user, channel)
    scene.tick(13 * HOUR)
    assert pagerduty.requests == 0
    assert Delivery.objects.get().answer == "Not sent, because the channel was changed or deleted."


def test_an_alert_reaches_its_own_team_and_the_fleet_from_the_minimum_severity(
    scene, mailbox, operator, other_team
):
    scene.mail("all@example.com")
    picky = scene.mail("critical@example.com", min_severity="critical")
    channels.add(operator, None, "email", "fleet@example.com")
    channels.add(operator, other_team, "email", "other@example.com")
    scene.set(scene.secondary, lag=90)
    scene.run(90, step=30)
    assert sorted(message["To"] for message in mailbox.messages) == ["all@example.com", "fleet@example.com"]
    channels.change(scene.user, picky, min_severity="warning")
    scene.deliver()
    assert [message["To"] for message in mailbox.messages[2:]] == ["critical@example.com"]
