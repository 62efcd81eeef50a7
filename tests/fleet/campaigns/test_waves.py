"""Order, limits, halting and steering."""

import random
from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controlplane.accounts.models import Event
from controlplane.refusals import Conflict
from fleet.campaigns import controls, launch, reconcile, transitions
from fleet.models import Campaign
from provisioning.models import Database, Deployment, Host, Member, Operation, Plan, Version
from tests.support.campaigns.scene import NEW, OLD
from tests.support.rows.databases import make_operation


def steer(scene, how, **fields):
    how(scene.operator, scene.campaign.pk, **fields)
    return scene.go()


def test_a_canary_goes_first_then_the_dearest_plan_and_sandboxes_last(scene):
    Plan.objects.filter(slug="sandbox").update(price=9999)
    scene.shared([scene.team()], "shared")
    for name in ["single-1", "single-2", "production-1", "production-2", "large-1"]:
        scene.dedicated(name, name.partition("-")[0])
    scene.start()
    order = [["single-1"], ["large-1"], ["production-1", "production-2"], ["single-2"], ["shared"]]
    assert scene.finish() == order
    assert (scene.campaign.state, scene.campaign.due_at) == ("succeeded", None)
    assert scene.campaign.reason == "Of 6 deployments, 6 succeeded."
    assert [target.database.name for target in scene.campaign.targets.filter(is_canary=True)] == ["single-1"]


def test_a_sick_deployment_is_no_canary_and_goes_last_in_its_wave(scene):
    scene.sample(scene.dedicated("a"), lag=500)
    scene.sample(scene.dedicated("b"))
    scene.sample(scene.dedicated("c"))
    scene.start(max_concurrent=1)
    assert scene.finish() == [["b"], ["c"], ["a"]]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_two_campaigns_keep_every_limit_and_change_each_deployment_once(scene, seed):
    dice = random.Random(seed)
    for _ in range(14):
        plan, hosts = dice.choice(["single", "production", "large"]), dice.sample("abcde", 3)
        scene.dedicated(plan=plan, hosts=hosts)
    limits = {"max_concurrent": 3, "max_per_host": 2, "canaries": 0}
    campaigns = [scene.order(plans=["single", "large"], **limits), scene.order(**limits)]
    most = 0
    while changing := scene.go():
        seats = Member.objects.filter(deployment__in=scene.changes.values("deployment"))
        load = Counter(host for host, _ in set(seats.values_list("host", "deployment")))
        most = max(most, *load.values())
        assert all(campaign.targets.filter(state="running").count() <= 3 for campaign in campaigns)
        scene.end(dice.choice(changing))
    assert most == 2
    assert Operation.objects.count() == Deployment.objects.filter(version=NEW).count() == 14
    for campaign in Campaign.objects.all():
        assert campaign.state == "succeeded"
        assert +Counter(campaign.counts) == Counter(campaign.targets.values_list("state", flat=True))


def test_limits_can_be_raised_on_the_way(scene):
    for name in "abcd":
        scene.dedicated(name)
    assert scene.start(max_concurrent=1, canaries=0) == ["a"]
    assert steer(scene, controls.set_limits, max_concurrent=3) == ["a", "b", "c"]


def test_a_failed_canary_halts_and_the_next_takes_its_place(scene):
    for name in "abcd":
        scene.dedicated(name)
    scene.start(max_failures=10)
    assert scene.end(state="rolled_back") == scene.go(hours=1) == []
    assert (scene.campaign.state, scene.campaign.halted) == ("paused", True)
    event = Event.objects.get(kind="campaign.halted")
    assert "The canary, a, did not succeed. Rolled back: A member did not come back." in event.message
    assert (event.team, event.data["campaign"]) == (None, str(scene.campaign.pk))
    steer(scene, controls.resume)
    assert scene.finish() == [["b"], ["c", "d"]]
    assert (scene.campaign.state, scene.campaign.reason) == (
        "failed",
        "Of 4 deployments, 3 succeeded and 1 failed.",
    )


def test_it_halts_past_the_threshold_and_a_retry_takes_only_the_failed(scene):
    for name in "abcdef":
        scene.dedicated(name)
    scene.start(canaries=0, max_concurrent=2, max_failures=1)
    assert scene.end("a", state="failed") == ["b", "c"]
    assert scene.end("b", state="failed") == ["c"]
    assert "2 changes failed, and the limit is 1" in scene.campaign.reason
    assert scene.end("c") == []
    assert steer(scene, controls.retry) == ["a", "b"]
    assert scene.finish() == [["a", "b"], ["d", "e"], ["f"]]
    assert scene.campaign.state == "succeeded"
    assert Event.objects.filter(kind="campaign.halted").count() == 1


def test_a_pause_lets_running_changes_end_and_starts_no_other(scene):
    for name in "ab":
        scene.dedicated(name)
    scene.start()
    assert steer(scene, controls.pause) == ["a"]
    assert scene.end() == []
    assert (scene.campaign.counts["succeeded"], scene.campaign.due_at) == (1, None)
    assert steer(scene, controls.resume) == ["b"]


def test_paused_or_cancelled_at_once_it_sends_nothing(scene, mailbox):
    scene.dedicated()
    scene.order()
    assert steer(scene, controls.pause) == steer(scene, controls.cancel) == mailbox.messages == []
    assert (scene.campaign.state, scene.campaign.due_at) == ("cancelled", None)


def test_cancel_drops_those_that_wait_and_records_those_that_run(scene):
    for name in "abc":
        scene.dedicated(name)
    scene.start()
    assert steer(scene, controls.cancel) == ["a"]
    assert scene.end() == []
    assert +Counter(scene.campaign.counts) == {"succeeded": 1, "cancelled": 2}
    assert (scene.campaign.state, scene.campaign.due_at) == ("cancelled", None)
    for how in (controls.pause, controls.resume, controls.retry):
        with pytest.raises(Conflict):
            steer(scene, how)


def test_a_paused_database_is_left_alone(scene):
    _, before, meanwhile = map(scene.dedicated, ["canary", "paused-before", "paused-meanwhile"])
    Deployment.objects.filter(pk=before.deployment_id).update(state="paused")
    scene.start()
    Deployment.objects.filter(pk=meanwhile.deployment_id).update(state="paused")
    assert scene.finish() == [["canary"]]
    assert scene.campaign.targets.exclude(state="succeeded").get().reason == "The database was paused."


def test_what_was_deleted_or_changed_meanwhile_is_skipped(scene):
    names = ["canary", "deleted", "done", "elsewhere"]
    canary, deleted, done, elsewhere = map(scene.dedicated, names)
    scene.start()
    Database.objects.filter(pk__in=[canary.pk, deleted.pk]).update(deleted_at=timezone.now())
    Deployment.objects.filter(pk=done.deployment_id).update(version=NEW)
    Deployment.objects.filter(pk=elsewhere.deployment_id).update(version="8.3.7")
    assert scene.end(state="cancelled") == []
    assert [target.reason for target in scene.campaign.targets.order_by("pk")] == [
        *["The database was deleted."] * 2,
        "It already runs 8.0.23.",
        "It has been changed to 8.3.7 meanwhile.",
    ]
    assert scene.campaign.state == "succeeded"


def test_a_busy_deployment_keeps_its_place_briefly_and_goes_when_it_is_free(scene):
    large, _ = scene.dedicated("large", "large"), scene.dedicated("single", "single")
    backup = make_operation(large, "backup", state="running")
    assert scene.start(canaries=0) == []
    assert scene.target(large).reason == "Another operation comes first: backup."
    assert scene.go(minutes=3) == ["single"]
    scene.end()
    Operation.objects.filter(pk=backup.pk).update(state="succeeded")
    assert scene.go(minutes=1) == ["large"]


def test_a_change_that_its_team_pauses_or_cancels_holds_up_nobody(scene):
    first, _ = scene.dedicated("a", "large"), scene.dedicated("b")
    scene.start(canaries=0, max_concurrent=1, max_failures=0)
    scene.changes.update(state="paused")
    assert scene.go() == ["a", "b"]
    scene.end("a", state="cancelled")
    assert (scene.target(first).state, scene.campaign.halted) == ("blocked", False)


def test_a_silent_host_blocks_only_its_own_deployments(scene):
    scene.dedicated("a", "large", hosts=["far"])
    waiting = scene.dedicated("b", "large", hosts=["far"])
    scene.dedicated("c")
    assert scene.start(canaries=0, max_concurrent=1) == ["a"]
    Host.objects.filter(pk="far").update(seen_at=timezone.now())
    assert scene.go(hours=1) == ["a", "c"]
    assert scene.target(waiting).reason == "The host far is unreachable."
    scene.end()
    Host.objects.update(seen_at=None)
    assert scene.go(minutes=2) == ["b"]


def test_an_irreversible_change_is_made_only_if_it_was_accepted(scene):
    held = scene.dedicated("held", fcv="6.0")
    scene.dedicated("other")
    assert scene.start() == ["other"]
    assert scene.end() == steer(scene, controls.retry) == []
    assert "cannot return to 6.0" in scene.target(held).reason
    assert scene.campaign.state == "failed"
    assert scene.start(accept_irreversible=True) == ["held"]
    assert scene.changes.get().params["accept_irreversible"] is True


def test_the_operation_is_an_ordinary_change_that_accepts_nothing(scene):
    scene.dedicated()
    scene.start()
    change = scene.changes.get()
    assert (change.step, change.requested_by) == ("roll_check", None)
    assert change.params == {"version": NEW, "from": OLD, "accept_irreversible": False, "take_backup": True}


def test_a_retry_goes_on_from_where_a_change_of_two_hops_stopped(scene):
    database = scene.dedicated("a", version="6.0.16")
    scene.start(from_versions=["6.0"], accept_irreversible=True)
    Deployment.objects.filter(pk=database.deployment_id).update(version=OLD)
    scene.end(state="failed")
    assert steer(scene, controls.retry) == ["a"]


def test_it_halts_when_its_version_is_withdrawn(scene):
    for name in "ab":
        scene.dedicated(name)
    scene.start()
    Version.objects.filter(version=NEW).update(channel="withdrawn", warning="It loses writes.")
    assert scene.end() == []
    assert (scene.campaign.halted, scene.campaign.reason) == (True, "8.0.23 is withdrawn: It loses writes.")
    with pytest.raises(Conflict, match="is withdrawn"):
        steer(scene, controls.resume)


def test_a_tick_that_dies_leaves_nothing_half_done(scene, monkeypatch):
    scene.dedicated("a")
    scene.order(emergency=True)
    with monkeypatch.context() as patch:
        patch.setattr(transitions, "move", lambda *_: 1 / 0)
        while reconcile.tick_due():
            pass
    assert scene.campaign.targets.exists()
    assert not Operation.objects.exists()
    assert scene.go(minutes=2) == ["a"]


def test_a_tick_costs_the_same_however_many_wait(scene, monkeypatch):
    monkeypatch.setattr(launch, "TARGETS_PER_TICK", 4)
    monkeypatch.setattr(transitions, "DATABASES_AT_ONCE", 3)

    def queries_with(more):
        for _ in range(more):
            scene.dedicated(hosts=["one"])
        scene.start(max_per_host=1, canaries=0)
        scene.changes.update(state="succeeded")
        scene.clock.shift(3)
        with CaptureQueriesContext(connection) as queries:
            reconcile.tick(scene.campaign.pk)
        assert len(scene.changing) == 1
        steer(scene, controls.cancel)
        scene.end()
        return len(queries)

    assert queries_with(6) == queries_with(20)


def test_a_canarys_stand_in_is_a_sound_one_from_the_cheapest_plan(scene):
    scene.shared([scene.team()], "shared")
    scene.sample(scene.dedicated("sick"), lag=500)
    for name in ["large-1", "large-2", "single-1", "single-2"]:
        scene.dedicated(name, name.partition("-")[0])
    assert scene.start() == ["single-1"]
    for stand_in in ["single-2", "large-1"]:
        scene.end(state="rolled_back")
        assert steer(scene, controls.resume) == [stand_in]
    assert scene.finish() == [["large-1"], ["large-2"], ["sick"], ["shared"]]


def test_the_end_tells_of_deployments_that_were_made_after_the_start(scene):
    scene.dedicated("a")
    scene.start()
    scene.dedicated("late"), scene.dedicated("safe", version=NEW)
    assert scene.finish() == [["a"]]
    assert scene.campaign.reason.endswith(
        "Start another campaign for 1 deployment that did not match when this one began."
    )
