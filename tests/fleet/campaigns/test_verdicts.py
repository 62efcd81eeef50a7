"""The waves wait for the canary's watch, and halt on a bad verdict."""

from itertools import count

import msgspec
import pytest
from django.utils import timezone

from fleet.campaigns import controls
from fleet.models import Campaign, ChangeWatch
from fleet.rules.regressions import Traffic
from fleet.watches import counters
from tests.support.campaigns.scene import mail_to
from tests.support.watches import begin_change, crash, look_after, succeed, watch_of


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
    assert "The canary, a, did not succeed. After the change: " in scene.campaign.reason


def test_a_verdict_that_comes_after_the_waves_began_still_halts_them(scene, databases, mailbox):
    scene.start(max_concurrent=1)
    succeed(scene.changes.get())
    look_after(scene.clock, 30)
    assert scene.go() == ["b"]
    ChangeWatch.objects.update(verdict="regressed", summary="It is slow.", judged_at=timezone.now())
    assert scene.end() == []
    assert (scene.campaign.halted, scene.campaign.canaries_passed, scene.campaign.failures) == (True, 0, 1)
    assert "performed worse" in mail_to(mailbox, databases[0].team)[-1].get_content()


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


def look_until(scene, change, seconds):
    """Takes each look when it is due, and returns what the campaign then changes."""
    while (watch := watch_of(change)).due_at and (watch.due_at - watch.started_at).total_seconds() <= seconds:
        look_after(scene.clock, max((watch.due_at - timezone.now()).total_seconds(), 0))
        if changing := scene.tick(seconds=0):
            return changing
    return scene.tick()


def test_a_canary_that_stays_slow_holds_the_waves_and_then_halts_them(scene, databases, monkeypatch):
    looks = count(1)

    def read(_):
        finds = 1000 * next(looks)
        return {"a": counters.Reading(0, Traffic({"queries a.b": (finds, finds * 50_000)}, finds))}, True

    monkeypatch.setattr(counters, "read", read)
    scene.start()
    change = scene.changes.get()
    before = counters.Measurements(Traffic({"queries a.b": (1000, 1_000_000)}, 1000))
    made = {"deployment": change.deployment, "version": change.params["version"]}
    ChangeWatch.objects.create(operation=change, measurements=msgspec.to_builtins(before), **made)
    assert look_until(scene, succeed(change), 600) == []
    assert scene.campaign.halted
    assert "Queries on a.b take 50.0 ms, and took 1.0 ms before." in scene.campaign.reason


def test_a_canary_that_never_answers_halts_the_campaign(scene, databases, monkeypatch):
    monkeypatch.setattr(counters, "read", lambda _: ({}, False))
    scene.start()
    assert look_until(scene, succeed(scene.changes.get()), 600) == []
    assert scene.campaign.halted
    assert "A member did not answer the last " in scene.campaign.reason


def test_a_canary_that_its_team_takes_back_is_replaced_by_another(scene, databases):
    scene.start()
    change = succeed(scene.changes.get())
    databases[0].deployment.refresh_from_db()
    succeed(begin_change(databases[0], change.params["from"]))
    assert scene.go() == ["b"]
    assert (scene.target(databases[0]).state, scene.campaign.canaries_passed) == ("skipped", 0)


def test_a_watched_canary_leaves_its_host_to_other_campaigns(scene, databases):
    scene.start(canary_seconds=3600)
    succeed(scene.changes.get())
    host = databases[0].deployment.members.first().host_id
    scene.dedicated("d", hosts=[host])
    assert scene.start(hosts=[host], max_per_host=1) == ["d"]
