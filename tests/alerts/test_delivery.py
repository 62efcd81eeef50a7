"""Failures, retries, dead workers and the order of messages."""

from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.utils import timezone

from alerts import delivery as sending
from alerts import leases, retention
from alerts.models import Alert, AlertChannel, Delivery, Meter
from alerts.services import channels, responses
from alerts.transports import TRANSPORTS
from insights.prometheus import exposition
from tests.support.alerts.scene import DOWN, HOUR
from tests.support.pagerduty import KEY, OTHER_KEY, Answer

DAY = 24 * HOUR


@pytest.mark.parametrize("answer", [Answer(500), Answer(503, "busy"), Answer(429), Answer(403), Answer(None)])
def test_a_failed_send_is_retried_within_five_seconds_sweeper_included(scene, pagerduty, answer):
    scene.page()
    pagerduty.answers.append(answer)
    scene.fire()
    assert scene.log == [("trigger", "pending")]
    scene.tick(5 - settings.EVALUATE_SECONDS)
    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.attempts) == ("sent", 2)
    assert delivery.answer.startswith("HTTP 202")
    assert str(answer.status or "did not answer") in delivery.last_error


def test_retries_back_off_and_never_stop_while_it_fires(scene, pagerduty):
    scene.page()
    pagerduty.standing_answer = Answer(500)
    scene.fire()
    waits = []
    for _ in range(9):
        waits.append((Delivery.objects.get().due_at - timezone.now()).total_seconds())
        scene.tick(waits[-1])
    assert waits == [1, 5, 15, 30, 30, 60, 120, 300, 300]
    pagerduty.standing_answer = None
    scene.tick(3 * DAY)
    assert pagerduty.actions == ["trigger"]


def test_a_400_is_not_retried_and_starts_no_twelve_hours(scene, pagerduty):
    scene.page()
    pagerduty.answers.append(Answer(400, "Invalid routing key"))
    scene.fire()
    scene.run(3000, step=600)
    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.answer, pagerduty.requests) == (
        "failed",
        "HTTP 400 Invalid routing key",
        1,
    )
    scene.tick(600)
    assert pagerduty.actions == ["trigger"]


def test_a_429_pauses_the_whole_channel_for_as_long_as_it_asks(scene, pagerduty):
    scene.page()
    pagerduty.answers.append(Answer(429, headers={"Retry-After": "40"}))
    scene.end_operation("failed")
    scene.end_operation("rolled_back")
    scene.tick()
    scene.tick(39)
    assert pagerduty.requests == 1
    scene.tick(1)
    assert len(pagerduty.triggers()) == 2


def test_a_storm_keeps_under_the_rate_limit_and_critical_alerts_go_first(scene, pagerduty, monkeypatch):
    monkeypatch.setattr(TRANSPORTS["pagerduty"], "per_minute", 2)
    scene.page()
    for state in ("rolled_back", "failed"):
        scene.end_operation(state)
        scene.end_operation(state, kind="restart")
    scene.tick()
    scene.tick(59)
    assert [event["payload"]["severity"] for event in pagerduty.events] == ["critical", "critical"]
    scene.tick(1)
    assert len(pagerduty.events) == 4


def test_a_critical_page_that_failed_once_still_goes_before_warnings(scene, pagerduty):
    scene.page()
    pagerduty.answers.append(Answer(429))
    scene.end_operation("rolled_back")
    scene.end_operation("failed")
    scene.run(20)
    assert [event["payload"]["severity"] for event in pagerduty.events] == ["critical", "warning"]


def test_a_trigger_goes_before_an_older_resolve(scene, pagerduty):
    scene.page()
    scene.fire()
    scene.clear(deliver=False)
    scene.end_operation("failed")
    scene.tick()
    assert pagerduty.actions == ["trigger", "trigger", "resolve"]


def test_a_critical_page_that_keeps_failing_starves_no_warning(scene, pagerduty):
    scene.page()
    pagerduty.answers.extend([Answer(500)] * 3)
    scene.fire()
    scene.tick()
    scene.end_operation("rolled_back")
    scene.tick()
    assert [event["payload"]["severity"] for event in pagerduty.events] == ["warning"]


def test_the_retries_of_a_failing_channel_wait_for_a_channel_that_works(scene, pagerduty):
    scene.page(min_severity="critical")
    pagerduty.standing_answer = Answer(500)
    scene.fire()
    scene.run(20)
    pagerduty.standing_answer = None
    scene.page(OTHER_KEY)
    scene.end_operation("rolled_back")
    scene.tick(20)
    assert [event["routing_key"] for event in pagerduty.events] == [OTHER_KEY, OTHER_KEY, KEY]


def test_a_worker_killed_between_sending_and_recording_sends_again(scene, pagerduty):
    scene.page()
    scene.fire(deliver=False)
    sending.attempt(leases.take_next("pagerduty"))
    scene.tick(settings.LEASE_SECONDS - 1)
    assert pagerduty.actions == ["trigger"]
    scene.tick(1)
    assert pagerduty.actions == ["trigger", "trigger"]
    assert (scene.log, len(pagerduty.incidents)) == ([("trigger", "sent")], 1)


def test_a_trigger_in_flight_when_the_alert_clears_still_gets_its_resolve_and_after_it(scene, pagerduty):
    scene.page()
    scene.fire(deliver=False)
    taken = leases.take_next("pagerduty")
    scene.tune("member_down", enabled=False)
    scene.tick(1)
    assert (scene.open, pagerduty.requests) == ([], 0)
    sending.record(taken, sending.attempt(taken))
    scene.deliver()
    assert pagerduty.actions == ["trigger", "resolve"]


def test_a_stalled_worker_that_wakes_after_the_resolve_leaves_no_incident_open(scene, pagerduty):
    channel = scene.page()
    scene.fire(deliver=False)
    stalled = leases.take_next("pagerduty")
    scene.tick(settings.LEASE_SECONDS)
    scene.clear()
    channels.delete(scene.user, channel)
    sending.record(stalled, sending.attempt(stalled))
    scene.deliver()
    assert pagerduty.actions == ["trigger", "resolve", "trigger", "resolve"]


def test_trouble_that_was_over_before_it_could_be_sent_is_told_late(scene, pagerduty):
    scene.page()
    pagerduty.standing_answer = Answer(500)
    scene.fire()
    scene.clear()
    pagerduty.standing_answer = None
    scene.tick(60)
    assert pagerduty.actions == ["trigger", "resolve"]
    assert "(since resolved)" in pagerduty.events[0]["payload"]["summary"]


def test_a_late_trigger_does_not_hide_the_alert_that_has_come_back(scene, pagerduty):
    scene.page()
    pagerduty.standing_answer = Answer(500)
    scene.fire()
    scene.clear()
    again = scene.fire()
    pagerduty.standing_answer = None
    scene.tick(300)
    assert pagerduty.actions == ["trigger"]
    assert pagerduty.events[0]["client_url"].endswith(again.get_absolute_url())


def test_a_trigger_that_may_have_arrived_is_followed_up_though_it_was_given_up(scene, pagerduty):
    scene.page()
    pagerduty.answers.append(Answer(None, takes=True))
    responses.acknowledge(scene.fire(), scene.user)
    scene.clear()
    assert pagerduty.actions == ["trigger", "acknowledge", "resolve"]
    assert scene.log[0] == ("trigger", "failed")


def test_a_resolve_is_retried_for_as_long_as_it_takes_and_the_next_trigger_waits_behind_it(scene, pagerduty):
    scene.page()
    scene.fire()
    pagerduty.standing_answer = Answer(502)
    scene.clear()
    scene.tick(2 * DAY)
    scene.fire()
    pagerduty.standing_answer = None
    scene.tick(300)
    assert pagerduty.actions == ["trigger", "resolve", "trigger"]


def test_no_transaction_is_open_while_the_far_side_is_called(scene, monkeypatch):
    depths = []
    monkeypatch.setattr(
        TRANSPORTS["email"], "send", lambda *_: depths.append(len(connection.atomic_blocks)) or ""
    )
    scene.mail()
    scene.fire()
    assert depths == [len(connection.atomic_blocks)]


def test_a_fault_in_sending_is_logged_and_stops_no_other_channel(scene, pagerduty, monkeypatch):
    monkeypatch.setattr(TRANSPORTS["email"], "send", lambda *_: 1 / 0)
    scene.mail()
    scene.page()
    scene.fire()
    assert "ZeroDivisionError" in Delivery.objects.get(state="pending").answer
    assert pagerduty.actions == ["trigger"]


def test_a_channel_that_keeps_failing_is_an_alert_on_the_others_until_it_works(scene, pagerduty, mailbox):
    scene.page()
    scene.mail()
    pagerduty.standing_answer = Answer(500, "Down for repairs")
    scene.fire()
    scene.run(120)
    alert = Alert.objects.get(kind="channel_failing", team=scene.team, state="firing")
    assert alert.summary == "Deliveries to PagerDuty ••••cdef keep failing. HTTP 500 Down for repairs"
    assert "Notification channel failing" in mailbox.messages[-1]["Subject"]
    pagerduty.standing_answer = None
    scene.run(120, step=30)
    assert scene.open == [("member_down", "critical")]
    assert len(pagerduty.triggers()) == 1


def test_operators_see_a_teams_failing_channel_but_are_told_only_of_the_fleets(
    scene, pagerduty, mailbox, operator, browse_as
):
    channels.add(operator, None, "email", "fleet@example.com")
    scene.page()
    pagerduty.standing_answer = Answer(400)
    scene.fire()
    scene.run(90, step=30)
    assert "Notification channel failing" in browse_as(operator).get("/alerts/").text
    assert len(mailbox.messages) == 1
    channels.add(operator, None, "pagerduty", OTHER_KEY)
    scene.run(120, step=30)
    assert ["Notification channel failing" in message["Subject"] for message in mailbox.messages] == [
        False,
        True,
    ]


def test_a_failing_channel_with_nothing_left_to_send_says_that_a_test_clears_it(scene, pagerduty, browse_as):
    channel = scene.page()
    pagerduty.standing_answer = Answer(429)
    alert = scene.fire()
    scene.run(180, step=30)
    responses.acknowledge(alert, scene.user)
    pagerduty.standing_answer = None
    scene.clear()
    page = browse_as(scene.user).get(Alert.objects.open().get().get_absolute_url())
    assert "stays open until a message gets through" in page.text
    channels.send_test(scene.user, channel)
    scene.run(6, step=3)
    assert scene.open == []


def test_a_hiccup_is_no_failing_channel(scene, pagerduty):
    scene.page()
    pagerduty.answers.extend([Answer(500)] * 3)
    scene.fire()
    scene.run(120)
    assert not Alert.objects.filter(kind="channel_failing").exists()


@pytest.mark.parametrize("remedy", ["test", "new key", "delete"])
def test_a_failing_channel_can_be_put_right_at_once(scene, pagerduty, remedy):
    channel = scene.page()
    pagerduty.answers.append(Answer(400))
    scene.fire()
    scene.run(90, step=30)
    assert ("channel_failing", "critical") in scene.open
    {
        "test": lambda: channels.send_test(scene.user, channel),
        "new key": lambda: channels.change(scene.user, channel, OTHER_KEY),
        "delete": lambda: channels.delete(scene.user, channel),
    }[remedy]()
    scene.run(6, step=3)
    assert scene.open == [("member_down", "critical")]
    assert len(pagerduty.triggers("member_down")) == (remedy != "delete")


@pytest.mark.parametrize("first", [None, Answer(None, takes=True), Answer(500, takes=True)])
def test_a_test_leaves_no_incident_open(scene, pagerduty, first):
    if first:
        pagerduty.answers.extend([first, Answer(500)])
    test = channels.send_test(scene.user, scene.page())
    scene.run(30)
    test.refresh_from_db()
    assert test.state == ("failed" if first else "sent")
    assert (pagerduty.actions, pagerduty.incidents) == (["trigger", "resolve"], {})
    assert not Alert.objects.exists()


def test_metrics_show_alerts_and_what_waits(scene):
    scene.page()
    scene.fire(deliver=False)
    scene.clock.shift(7)
    lines = exposition().decode().splitlines()
    assert 'changeover_alerts_open{kind="member_down",severity="critical",state="firing"} 1.0' in lines
    assert "changeover_oldest_due_delivery_seconds 7.0" in lines
    assert "changeover_deliveries_pending 1.0" in lines


def test_old_history_is_forgotten_but_not_what_is_open_or_owed(scene, pagerduty):
    gone = scene.page(OTHER_KEY)
    channels.send_test(scene.user, gone)
    scene.deliver()
    channels.delete(scene.user, gone)
    scene.page()
    scene.fire()
    scene.clear()
    scene.end_operation("failed")
    scene.set(scene.third, **DOWN)
    scene.run(30)
    scene.tick(6 * HOUR, deliver=False)
    scene.clock.shift(timedelta(days=181))
    retention.delete_old()
    assert sorted(Alert.objects.values_list("kind", "state")) == [
        ("member_down", "firing"),
        ("operation_failed", "resolved"),
    ]
    assert (AlertChannel.objects.count(), Meter.objects.count()) == (1, 2)
    assert scene.log == [("resolve", "pending")]
    scene.clear()
    assert not pagerduty.incidents
