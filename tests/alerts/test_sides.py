"""Whatever a team does with its alerts, the operators' channels hear the same."""

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import example, given, settings
from hypothesis import strategies as st

from alerts.models import Alert
from alerts.rules.audiences import Audience
from alerts.rules.catalogue import RULES
from alerts.services import channels, responses, tuning
from controlplane.accounts.models import Membership, Role
from tests.support.alerts.pages import words
from tests.support.alerts.scene import DOWN, HOUR
from tests.support.pagerduty import KEY, OTHER_KEY
from tests.support.properties import SEEDED

API = "/api/v1"
FLEET_KEY = OTHER_KEY


@pytest.fixture
def sides(scene, pagerduty, operator):
    """Gives what the team's PagerDuty and the fleet's have each been told."""
    scene.page()
    channels.add(operator, None, "pagerduty", FLEET_KEY)
    return lambda: tuple(
        [event["event_action"] for event in pagerduty.events if event["routing_key"] == key]
        for key in (KEY, FLEET_KEY)
    )


def rule_url(scene, kind):
    return f"{API}/databases/{scene.database.pk}/alert-rules/{kind}/"


def listed(client, route="alerts/"):
    return client.get(f"{API}/{route}").json()["results"]


@pytest.mark.parametrize(
    "changes", [{"enabled": False}, {"warning": 900, "critical": 999}, {"hold_seconds": 900}]
)
def test_a_teams_tuning_quietens_only_its_own_channels(scene, sides, api_as, owner, operator, changes):
    assert api_as(owner).patch(rule_url(scene, "replication_lag"), changes).status_code == 200
    scene.set(scene.secondary, lag=90)
    scene.run(90, step=30)
    assert sides() == ([], ["trigger"])
    (alert,) = listed(api_as(operator))
    assert api_as(operator).get(rule_url(scene, "replication_lag")).json()["is_default"]
    assert listed(api_as(owner)) == listed(api_as(owner), "events/?kind=alert.fired") == []
    assert api_as(owner).post(f"{API}/alerts/{alert['id']}/acknowledge/").status_code == 404


def test_a_team_cannot_page_the_operators_with_a_strict_tuning_either(scene, sides, api_as, owner, operator):
    api_as(owner).patch(rule_url(scene, "replication_lag"), {"warning": 5, "hold_seconds": 0})
    scene.set(scene.secondary, lag=8)
    scene.run(90, step=30)
    assert sides() == (["trigger"], [])
    scene.set(scene.secondary, lag=90)
    scene.run(90, step=30)
    assert sides() == (["trigger"], ["trigger"])
    (teams,), (operators,) = listed(api_as(owner)), listed(api_as(operator))
    assert (teams["id"], teams["threshold"], operators["threshold"]) == (operators["id"], 5, 60)


def test_turning_a_rule_off_on_its_page_resolves_only_the_teams_incident(
    scene, sides, browse_as, owner, operator
):
    url, tab = scene.fire().get_absolute_url(), f"/databases/{scene.database.pk}/alerts/"
    off = {"severity": "critical", "hold_seconds": 8, "clear_seconds": 45}
    browse_as(owner).post(f"{tab}member_down/", off)
    scene.tick()
    assert sides() == (["trigger", "resolve"], ["trigger"])
    assert "Its rule was changed or turned off" in words(browse_as(owner).get(url))
    assert "Firing For operators only" in words(browse_as(operator).get(url))
    assert "The team's setting: off" in words(browse_as(operator).get(tab))
    scene.clear()
    assert sides() == (["trigger", "resolve"],) * 2


def test_an_operators_tuning_is_for_both_sides(scene, sides, api_as, owner, operator):
    url = rule_url(scene, "member_down")
    api_as(owner).patch(url, {"hold_seconds": 0})
    api_as(operator).patch(url, {"enabled": False})
    scene.set(scene.secondary, **DOWN)
    scene.run(30)
    assert not Alert.objects.exists()
    api_as(owner).delete(url)
    scene.run(30)
    assert sides() == (["trigger"], [])


@pytest.mark.parametrize("action", ["acknowledge", "snooze"])
def test_each_side_answers_for_itself_under_the_same_id(scene, sides, api_as, owner, operator, action):
    def is_answered(user):
        (shown,) = listed(api_as(user))
        assert shown == api_as(user).get(url).json()
        return bool(shown["acknowledged_at"] or shown["snoozed_until"])

    pk = scene.fire().pk
    url, body = f"{API}/alerts/{pk}/", {"minutes": 2 * 24 * 60} if action == "snooze" else None
    api_as(owner).post(f"{url}{action}/", body)
    scene.tick(12 * HOUR)
    assert [is_answered(user) for user in (owner, operator)] == [True, False]
    assert (sides()[0].count("trigger"), sides()[1]) == (1, ["trigger", "trigger"])

    assert api_as(operator).post(f"{url}{action}/", body).json()["id"] == str(pk)
    scene.tick(12 * HOUR)
    assert is_answered(operator)
    assert sides()[1].count("trigger") == 2
    deliveries = listed(api_as(operator), f"deliveries/?alert={pk}&action=trigger&state=sent")
    assert [delivery["alert"] for delivery in deliveries] == [str(pk)] * 3


@pytest.mark.parametrize("is_in_team", [False, True])
def test_an_operator_acknowledges_for_a_team_only_as_one_of_it(scene, sides, browse_as, operator, is_in_team):
    if is_in_team:
        Membership.objects.create(user=operator, team=scene.team, role=Role.MEMBER)
    browse_as(operator).post(f"{scene.fire().get_absolute_url()}acknowledge/")
    scene.deliver()
    assert sides() == (["trigger", *["acknowledge"] * is_in_team], ["trigger", "acknowledge"])


def test_a_team_neither_ends_the_operators_snooze_nor_hands_its_own_on(scene, sides, owner, operator):
    def snoozed():
        return [Alert.objects.open().of(side).get().is_snoozed for side in Audience.EVERYONE.sides]

    responses.snooze(scene.fire(), 600, owner)
    scene.clear()
    alert = scene.fire()
    assert snoozed() == [True, False]
    responses.snooze(alert.twin, 600, operator)
    responses.snooze(alert, 0, owner)
    assert snoozed() == [False, True]


def test_a_failed_operation_pages_the_fleet_for_its_whole_time_whatever_the_team_set(scene, sides, owner):
    tuning.tune(owner, scene.database, RULES["operation_failed"], {"clear_seconds": 0})
    scene.end_operation("failed")
    scene.run(2 * HOUR, step=HOUR)
    assert sides() == (["trigger", "resolve"], ["trigger"])
    tuning.tune(owner, scene.database, RULES["operation_failed"], {"enabled": False})
    scene.end_operation("failed", kind="restart")
    scene.tick()
    assert sides() == (["trigger", "resolve"], ["trigger", "trigger"])


def test_a_team_with_the_fleets_routing_key_does_not_acknowledge_the_fleets_incident(
    scene, pagerduty, operator
):
    scene.page()
    channels.add(operator, None, "pagerduty", KEY)
    responses.acknowledge(scene.fire(), scene.user)
    scene.deliver()
    assert sorted(pagerduty.incidents.values()) == ["acknowledged", "triggered"]


WEATHER = [0, 90, 900, "fail", 30 * 60, 12 * HOUR]
TUNINGS = [
    {"enabled": False},
    {"enabled": True},
    {"warning": 10, "critical": 50},
    {"warning": 500, "critical": None},
    {"hold_seconds": 0, "clear_seconds": 0},
]
MEDDLING = ["acknowledge", "snooze", "wake", *TUNINGS]
STORIES = st.lists(st.sampled_from(WEATHER + MEDDLING), min_size=6, max_size=14)


@settings(SEEDED, max_examples=2)
@given(moves=STORIES)
@example(moves=[90, "acknowledge", 900, "snooze", 0, TUNINGS[0], 12 * HOUR, 900])
def test_the_fleet_is_told_the_same_with_and_without_the_teams_doing(scene, pagerduty, operator, moves):
    check_story(scene, pagerduty, operator, moves)


@pytest.mark.slow
@settings(SEEDED, max_examples=60)
@given(moves=STORIES)
def test_the_same_over_many_stories(scene, pagerduty, operator, moves):
    check_story(scene, pagerduty, operator, moves)


def check_story(scene, pagerduty, operator, moves):
    began, told = timezone.now(), []
    for story in (moves, [move for move in moves if move in WEATHER]):
        scene.clock.move_to(began)
        scene.heal()
        pagerduty.events.clear()
        with transaction.atomic():
            scene.page()
            channels.add(operator, None, "pagerduty", FLEET_KEY)
            for move in story:
                play(scene, move)
            transaction.set_rollback(True)
        fleets = (event for event in pagerduty.events if event["routing_key"] == FLEET_KEY)
        told.append(sorted((e["received_at"], e["event_action"], e["dedup_key"]) for e in fleets))
    assert told[0] == told[1]


def play(scene, move):
    if move in TUNINGS:
        tuning.tune(scene.user, scene.database, RULES["replication_lag"], move)
    elif move in MEDDLING:
        for alert in Alert.objects.open().of(Audience.TEAM):
            if move == "acknowledge":
                responses.acknowledge(alert, scene.user)
            else:
                responses.snooze(alert, 2000 if move == "snooze" else 0, scene.user)
    elif move == "fail":
        scene.end_operation("failed")
        scene.tick()
    elif move > 900:
        scene.tick(move)
    else:
        scene.set(scene.secondary, lag=move)
        scene.run(160, step=40)
