"""Any story of firing, clearing, failing and dying workers, judged only by what PagerDuty received."""

from itertools import pairwise

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import example, given, settings
from hypothesis import strategies as st

from alerts import delivery, leases
from alerts.models import Alert, Delivery
from alerts.rules.audiences import Audience
from alerts.services import responses
from tests.support.alerts.scene import DOWN, HOUR
from tests.support.pagerduty import Answer
from tests.support.properties import SEEDED

WINDOW = 12 * HOUR
MOVES = ["fire", "clear", "fail", "mend", "restart", "die after sending", "acknowledge", "snooze"]
WAITS = [1, 20, 3 * HOUR, WINDOW - 1, WINDOW]
STORIES = st.lists(st.sampled_from(MOVES + ["fire", "clear"] * 2 + WAITS), min_size=8, max_size=24)


class Story:
    def __init__(self, scene, pagerduty):
        self.scene, self.pagerduty = scene, pagerduty
        # Positions among PagerDuty's events of those that a dying worker sent.
        self.unrecorded = set()

    def play(self, move):
        scene, alert = self.scene, Alert.objects.of(Audience.TEAM).open().filter(kind="member_down").first()
        if move == "fire":
            scene.set(scene.secondary, **DOWN)
        elif move == "clear":
            scene.heal()
        elif move in ("fail", "mend"):
            self.pagerduty.standing_answer = Answer(429) if move == "fail" else None
        elif move == "acknowledge" and alert:
            responses.acknowledge(alert, scene.user)
        elif move == "snooze" and alert:
            responses.snooze(alert, 240, scene.user)
        elif move in ("restart", "die after sending"):
            self.lose_worker(sends=move != "restart")
        elif move in WAITS:
            scene.tick(move)
            self.check_nothing_is_overdue()
        scene.tick(1, deliver=False)

    def lose_worker(self, sends):
        if (taken := leases.take_next("pagerduty")) and sends and isinstance(delivery.attempt(taken), str):
            self.unrecorded.add(len(self.pagerduty.events) - 1)

    def recorded_triggers(self):
        events = enumerate(self.pagerduty.events)
        return [e for n, e in events if e["event_action"] == "trigger" and n not in self.unrecorded]

    def check_nothing_is_overdue(self):
        alert = Alert.objects.of(Audience.TEAM).filter(kind="member_down", state="firing").first()
        if alert and not alert.is_snoozed and not Delivery.objects.filter(state="pending").exists():
            assert timezone.now().timestamp() - self.recorded_triggers()[-1]["received_at"] < WINDOW

    def finish(self):
        for move in ("mend", 3 * HOUR):
            self.play(move)
        assert not Delivery.objects.filter(state="pending").exists()
        for move in ("clear", 20):
            self.play(move)


@settings(SEEDED, max_examples=3)
@given(moves=STORIES, opted_in=st.booleans())
@example(moves=["fire", "die after sending", "clear", "fire", "acknowledge", 20, "clear"], opted_in=False)
@example(moves=["fire", 1, "fail", WINDOW, "clear", 1, "fire", "mend", 20], opted_in=False)
@example(moves=["fire", 1, "clear", 1, "fire", WINDOW - 1, 1, WINDOW - 1, 1], opted_in=False)
def test_once_in_twelve_hours_never_silent_and_always_resolved(scene, pagerduty, moves, opted_in):
    check_story(scene, pagerduty, moves, opted_in)


@pytest.mark.slow
@settings(SEEDED, max_examples=200)
@given(moves=STORIES, opted_in=st.booleans())
def test_the_same_over_many_stories(scene, pagerduty, moves, opted_in):
    check_story(scene, pagerduty, moves, opted_in)


def check_story(scene, pagerduty, moves, opted_in):
    pagerduty.events.clear()
    pagerduty.incidents.clear()
    pagerduty.standing_answer = None
    with transaction.atomic():
        scene.heal()
        scene.tune("member_down", hold_seconds=0, clear_seconds=0)
        scene.page(page_on_return=opted_in)
        story = Story(scene, pagerduty)
        for move in moves:
            story.play(move)
        story.finish()
        logged_as_sent = Delivery.objects.filter(state="sent").count()
        transaction.set_rollback(True)

    for earlier, later in pairwise(story.recorded_triggers()):
        is_a_return = earlier["client_url"] != later["client_url"]
        assert later["received_at"] - earlier["received_at"] >= WINDOW or (opted_in and is_a_return)
    assert len({event["dedup_key"] for event in pagerduty.events}) <= 1
    assert logged_as_sent == len(pagerduty.events) - len(story.unrecorded)
    assert not pagerduty.incidents
    # A worker that died may have sent, for all that anyone knows, and is followed up just in case.
    if "restart" not in moves and "die after sending" not in moves:
        for before, action in pairwise(["resolve", *pagerduty.actions]):
            assert action == "trigger" or before != "resolve"
