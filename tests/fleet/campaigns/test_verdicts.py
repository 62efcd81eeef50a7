"""The waves wait for the canary's watch, and halt on a bad verdict."""

import pytest
from django.utils import timezone

from fleet.campaigns import controls
from fleet.models import Campaign, ChangeWatch
from fleet.rules.regressions import Traffic
from fleet.watches import counters
from tests.support.campaigns.scene import mail_to
from tests.support.watches import crash, look_after, succeed, watch_of


@pytest.fixture
def databases(scene, monkeypatch):
    """Their members answer, and have no traffic."""
    monkeypatch.setattr(counters, "read", lambda _: ({"a": counters.Reading(0, Traffic())}, True))
    return [scene.dedicated(name) for name in "abc"]


def test_the_waves_wait_until_the_canary_has_run_well_for_the_stated_time(scene, databases):
    scene.start(canary_seconds=100)
    change = succeed(scene.changes.get())
    look_after(scene.clock, 90)
    assert scene.tick() == []
    assert "It is watched for crashes, errors and latency: for 100 s" in scene.target(databases[0]).reason
    look_after(scene.clock, 10)
    assert scene.tick() == ["b", "c"]
    assert watch_of(change).is_watching


def test_the_time_can_be_longer_than_the_usual_watch_and_be_dropped_on_the_way(scene, databases):
    scene.start(canary_seconds=3600)
    succeed(scene.changes.get())
    look_after(scene.clock, 1000)
    assert scene.tick() == []
    controls.set_limits(scene.operator, scene.campaign.pk, canary_seconds=0)
    assert scene.tick() == ["b", "c"]


def test_a_canary_that_crashes_halts_the_campaign(scene, databases):
    scene.start()
    succeed(scene.changes.get())
    crash(databases[0])
    assert scene.go() == ["a"]
    assert scene.changes.get().params["version"] == "7.0.34"
    assert scene.campaign.halted
    assert "The canary, a, did not make it. After the change: " in scene.campaign.reason


def test_a_verdict_that_comes_after_the_waves_began_still_halts_them(scene, databases, mailbox):
    scene.start(max_concurrent=1)
    succeed(scene.changes.get())
    look_after(scene.clock, 30)
    assert scene.go() == ["b"]
    ChangeWatch.objects.update(verdict="regressed", summary="It is slow.", judged_at=timezone.now())
    assert scene.end() == []
    assert (scene.campaign.halted, scene.campaign.canaries_passed, scene.campaign.failures) == (True, 0, 1)
    assert "did worse afterwards" in mail_to(mailbox, databases[0].team)[-1].get_content()


def test_a_canary_that_nobody_waits_for_ends_its_campaign_at_once(scene, databases):
    scene.start(hosts=[databases[0].deployment.members.first().host_id])
    succeed(scene.changes.get())
    scene.tick()
    assert scene.campaign.state == "succeeded"


def test_the_end_of_a_change_makes_its_campaign_due_at_once(
    scene, databases, django_capture_on_commit_callbacks, monkeypatch
):
    sent = []
    monkeypatch.setattr("provisioning.engine.dispatch.send", lambda task, *_, **__: sent.append(task))
    scene.start(canaries=0)
    assert Campaign.objects.get().due_at > timezone.now()
    with django_capture_on_commit_callbacks(execute=True):
        succeed(scene.changes.first())
    assert Campaign.objects.get().due_at <= timezone.now()
    assert "advance_campaigns" in sent
