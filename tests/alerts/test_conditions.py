"""From samples to alerts."""

from datetime import timedelta

import pytest
from django.utils import timezone

from alerts import conditions, inputs
from alerts.locks import exclusively
from alerts.models import Alert, Condition
from alerts.rules.availability import RECOVERY_SECONDS
from alerts.rules.catalogue import RULES
from controlplane.accounts.models import Event
from insights.readings import DatabaseSize, SampleError
from provisioning.domain.observation import MemberRole
from provisioning.models import Database, Deployment, Member, Version
from tests.support.alerts.scene import DOWN, HOUR

GB = 1024**3
MEMBER_DOWN, NO_PRIMARY = ("member_down", "critical"), ("no_primary", "critical")
BLIND = ("monitoring_blind", "critical")


def plan_restart(*members, at="now"):
    at = timezone.now() if at == "now" else at
    Member.objects.filter(pk__in=[member.pk for member in members]).update(planned_restart_at=at)


@pytest.mark.parametrize(
    ("bad", "good", "kind", "severity", "words"),
    [
        ({"lag": 95}, {"lag": 5}, "replication_lag", "warning", "is 95 seconds behind"),
        ({"lag": 7200}, {"role": "primary", "lag": None}, "replication_lag", "critical", "7,200 seconds"),
        (
            {"oplog_window": 7200, "oplog_full": True},
            {"oplog_window": 1e6},
            "oplog_window",
            "warning",
            "2.0 hours",
        ),
        (
            {"oplog_window": 600, "oplog_full": True},
            {"oplog_full": False},
            "oplog_window",
            "critical",
            "10 minutes",
        ),
        (
            {"disk_used": 96 * GB, "disk_total": 100 * GB},
            {"disk_used": GB},
            "disk_full",
            "critical",
            "4.0 GB free",
        ),
        (
            {"connections": 800, "connection_limit": 1000},
            {"connections": 9},
            "connections",
            "warning",
            "800 of 1,000",
        ),
        ({"cpu_share": 0.9}, {"cpu_share": 0.2}, "cpu", "warning", "90% of its CPU"),
        (
            {"scanned": 50_000, "returned": 10},
            {"returned": 900},
            "query_targeting",
            "warning",
            "5,000 documents",
        ),
        ({"scanned": 5000, "returned": 0}, {"scanned": 0}, "query_targeting", "warning", "returns none"),
        (
            {"queued_operations": 600},
            {"queued_operations": 0},
            "queued_operations",
            "critical",
            "600 operations",
        ),
        ({"role": "recovering"}, {"role": "secondary"}, "member_down", "critical", "is still recovering"),
    ],
)
def test_each_measurement_fires_after_its_hold_time_and_resolves(
    scene, settings, bad, good, kind, severity, words
):
    for member in scene.members:
        scene.set(member, disk_used=GB, disk_total=100 * GB, oplog_full=False)
    scene.set(scene.secondary, **bad)
    defaults = RULES[kind].defaults
    hold = defaults.hold_seconds + (RECOVERY_SECONDS if "role" in bad else 0)
    # Samples this far apart still count as unbroken.
    settings.SAMPLE_STALE_SECONDS = HOUR
    scene.tick()
    scene.tick(hold - 1)
    assert scene.open == []
    scene.tick(1)
    assert scene.open == [(kind, severity)]
    assert words in Alert.objects.get().summary

    scene.set(scene.secondary, **good)
    scene.tick()
    scene.tick(defaults.clear_seconds - 1)
    assert scene.open == [(kind, severity)]
    scene.tick(1)
    assert Alert.objects.get().resolution == "cleared"
    assert not Condition.objects.exists()
    assert [event.kind for event in Event.objects.order_by("pk")] == ["alert.fired", "alert.resolved"]


def test_a_migrations_own_load_is_no_alert_until_the_cutover(scene, settings):
    settings.SAMPLE_STALE_SECONDS = 2 * HOUR
    scene.set(scene.secondary, cpu_share=0.9, scanned=5000, returned=0, lag=95)
    for restriction, kinds in (("migration", set()), ("", {"cpu", "query_targeting"})):
        Database.objects.update(restriction=restriction)
        scene.tick()
        scene.tick(HOUR)
        assert {kind for kind, _ in scene.open} == {"replication_lag", *kinds}


@pytest.mark.parametrize(
    "fields",
    [
        {"oplog_window": 60, "oplog_full": False},
        {"scanned": 50, "returned": 0.001},
        {"connections": 5, "connection_limit": 0, "disk_used": 0, "disk_total": 0},
    ],
)
def test_figures_that_only_look_bad_start_nothing(scene, fields):
    scene.set(scene.secondary, **fields)
    scene.tick()
    assert not Condition.objects.exists()


def test_sizes_are_judged_against_the_plan(scene, store_sizes):
    store_sizes(scene.database.deployment, DatabaseSize("a", 0, 2 * GB, GB), DatabaseSize("b", 0, 0, GB // 2))
    scene.run(675, step=45)
    assert scene.open == [("index_size", "warning"), ("quota_full", "warning")]
    assert Alert.objects.get(kind="quota_full").measurement == "87.5% (threshold: 80%)"


def test_without_a_plan_there_is_no_quota_and_indexes_are_judged_against_the_cache(scene, store_sizes):
    Deployment.objects.update(memory_mb=0)
    Database.objects.update(plan=None)
    scene.set(scene.primary, cache_size=GB)
    store_sizes(scene.database.deployment, DatabaseSize("a", 0, 900 * GB, 2 * GB))
    scene.run(675, step=45)
    assert Alert.objects.get().summary == "Its indexes take 2.0 GB, and its cache is 1.0 GB."


def test_a_full_disk_is_one_alert_and_does_not_clear_because_its_member_died(scene):
    scene.tune("member_down", enabled=False)
    for member, used in zip(scene.members, (10, 99, 10), strict=True):
        scene.set(member, disk_used=used, disk_total=100)
    scene.run(135, step=45)
    scene.set(scene.secondary, **DOWN)
    scene.run(450, step=45)
    assert scene.open == [("disk_full", "critical")]


def test_a_withdrawn_version_fires_until_it_is_left(scene):
    Version.objects.update_or_create({"channel": "withdrawn"}, version="8.0.23")
    scene.tick()
    assert "MongoDB 8.0.23" in Alert.objects.get(kind="version_withdrawn", severity="warning").summary
    Deployment.objects.update(version="8.3.7")
    scene.tick()
    assert scene.open == []


def test_an_open_alert_follows_the_value(scene):
    scene.set(scene.secondary, lag=70)
    scene.run(70)
    scene.set(scene.secondary, lag=130)
    scene.tick()
    alert = Alert.objects.get()
    assert (alert.value, alert.threshold, alert.created_at - alert.since) == (130, 60, timedelta(seconds=60))


def test_a_crash_that_is_over_in_seconds_fires_nothing(scene):
    scene.set(scene.primary, **DOWN)
    scene.run(6, step=2)
    scene.heal()
    scene.run(60)
    assert not Alert.objects.exists()


def test_a_primary_that_stays_away_fires_on_the_second_sample_though_another_is_elected(scene):
    scene.set(scene.primary, **DOWN)
    scene.run(20)
    assert scene.open == [MEMBER_DOWN]
    scene.set(scene.secondary, role="primary")
    scene.run(60)
    assert Alert.objects.count() == 1


def test_one_late_sample_of_hung_members_is_not_counted_twice(scene):
    def round_with_late(*late):
        scene.clock.shift(7)
        began = timezone.now()
        scene.sample(scene.third)
        scene.evaluate()
        scene.clock.shift(3)
        scene.sample(*late, at=began)
        scene.evaluate()

    hung = scene.primary, scene.secondary
    scene.tune("member_down", enabled=False)
    scene.tick()
    for is_hung, expected in [(True, []), (False, []), (True, []), (True, [NO_PRIMARY])]:
        scene.heal()
        for member in hung if is_hung else ():
            scene.set(member, **DOWN)
        round_with_late(*hung)
        assert scene.open == expected


@pytest.mark.parametrize("lost", [("primary", "secondary"), ("secondary", "third")])
def test_a_lost_majority_fires_on_the_second_sample(scene, lost):
    for name in lost:
        scene.set(getattr(scene, name), **DOWN)
    scene.run(20)
    assert "down to 1 of its 3 votes" in Alert.objects.get(kind="no_primary").summary


def test_a_set_whose_survivors_cannot_be_elected_fires_on_the_second_sample(scene):
    Member.objects.filter(number__gt=0).update(config={"priority": 0})
    scene.set(scene.primary, **DOWN)
    scene.run(20)
    assert scene.open == [MEMBER_DOWN, NO_PRIMARY]


def test_a_set_that_could_elect_is_given_the_time_for_one_election(scene):
    scene.set(scene.primary, role="secondary")
    scene.run(20)
    assert scene.open == []
    scene.tick()
    assert scene.open == [NO_PRIMARY]


def test_members_without_a_vote_do_not_count_against_the_majority(scene):
    Member.objects.filter(number__gt=0).update(config={"votes": 0})
    scene.set(scene.secondary, **DOWN)
    scene.set(scene.third, **DOWN)
    scene.run(30)
    assert scene.open == [MEMBER_DOWN, MEMBER_DOWN]


@pytest.mark.parametrize("role", ["secondary", "arbiter"])
def test_a_member_that_answers_but_is_cut_off_from_the_primary_is_down(scene, role):
    scene.set(scene.third, role=role, lag=None, sees_primary=False)
    scene.run(20)
    assert scene.open == []
    scene.tick()
    assert Alert.objects.get(kind="member_down", subject=scene.third.address).summary.endswith(
        "is cut off from the set's primary."
    )
    scene.clear()
    assert scene.open == []


def test_where_nobody_leads_no_member_is_cut_off(scene):
    for member in scene.members:
        scene.set(member, role="secondary", lag=None, sees_primary=False)
    scene.run(60)
    assert scene.open == [NO_PRIMARY]


def test_a_standalone_that_is_down_is_one_alert(scene):
    database = scene.add_database("solo", layout=[{}], topology="standalone")
    scene.set(database.deployment.members.get(), **DOWN)
    scene.run(40)
    assert scene.open == [MEMBER_DOWN]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_planned_restart_fires_nothing_until_it_overruns(scene, size):
    restarted = scene.add_database("rolled", layout=[{}] * size).deployment.members.first()
    plan_restart(restarted)
    scene.set(restarted, **DOWN)
    scene.run(105, step=35)
    scene.tick(14)
    assert not Condition.objects.exists()
    scene.run(30)
    assert scene.open == [MEMBER_DOWN, NO_PRIMARY]
    assert "its planned restart is taking too long" in Alert.objects.get(kind="member_down").summary


def test_a_restart_that_never_gets_past_starting_has_overrun_too(scene):
    plan_restart(scene.secondary)
    scene.set(scene.secondary, role="starting")
    scene.run(160, step=40)
    assert scene.open == [MEMBER_DOWN]


def test_a_planned_restart_does_not_excuse_another_member(scene):
    plan_restart(scene.secondary)
    scene.set(scene.secondary, **DOWN)
    scene.set(scene.third, **DOWN)
    scene.run(20)
    assert scene.open == [MEMBER_DOWN, NO_PRIMARY]
    assert Alert.objects.get(kind="member_down").subject == scene.third.address


@pytest.fixture
def just_started(scene, monkeypatch):
    monkeypatch.setattr(inputs, "WORKER_STARTED_AT", timezone.now())


@pytest.mark.usefixtures("just_started")
def test_a_standalone_in_a_crash_loop_has_the_allowance_of_a_cold_start_only_once(scene, pagerduty):
    scene.page()
    solo = scene.add_database("solo", layout=[{}], topology="standalone").deployment.members.get()
    for expected in ([], ["trigger"], ["trigger"]):
        Member.objects.filter(pk=solo.pk).update(restarts=1, restarted_at=timezone.now())
        scene.set(solo, **DOWN)
        scene.run(40)
        scene.heal()
        scene.run(30)
        assert pagerduty.actions == expected


@pytest.mark.usefixtures("just_started")
@pytest.mark.parametrize("in_a_roll", [False, True])
def test_members_that_all_start_at_once_have_time_to_listen_and_elect(scene, in_a_roll):
    Member.objects.update(restarts=1, restarted_at=timezone.now())
    if in_a_roll:
        Member.objects.filter(number=2).update(restarts=0)
        plan_restart(scene.third, at=timezone.now() - timedelta(hours=5))
    for member in scene.members:
        scene.set(member, **DOWN)
    scene.run(40)
    assert not Alert.objects.exists()
    scene.run(20)
    assert NO_PRIMARY in scene.open


@pytest.mark.usefixtures("just_started")
@pytest.mark.parametrize("restarts", [(1, 1, 0), (1, 1, 2)])
def test_a_start_of_only_some_members_or_a_second_try_excuses_nothing(scene, restarts):
    for member, count in zip(scene.members, restarts, strict=True):
        Member.objects.filter(pk=member.pk).update(restarts=count, restarted_at=timezone.now())
        scene.set(member, **DOWN)
    scene.run(20)
    assert NO_PRIMARY in scene.open


def test_a_sample_taken_during_a_restart_and_read_after_it_fires_nothing(scene):
    scene.tune("member_down", hold_seconds=0)
    plan_restart(scene.secondary)
    scene.set(scene.secondary, **DOWN)
    scene.tick()
    scene.clock.shift(2)
    scene.secondary.record_observation(MemberRole.SECONDARY, "8.0.23", timezone.now())
    plan_restart(scene.secondary, at=None)
    scene.run(6, step=3, sample=False)
    assert not Alert.objects.exists()


def test_while_monitoring_is_blind_nothing_else_fires_or_resolves(scene):
    scene.fire()
    scene.heal()
    scene.set(scene.third, **DOWN)
    scene.tick()
    scene.run(225, step=45, sample=False)
    assert scene.open == [MEMBER_DOWN, BLIND]
    assert Alert.objects.get(kind="member_down").subject == scene.secondary.address
    scene.heal()
    scene.run(60)
    assert scene.open == []


def test_a_refused_login_is_blindness_and_not_an_outage(scene):
    for member in scene.members:
        scene.set(member, role="down", trouble=SampleError.LOGIN_REFUSED, error="The login was refused.")
    scene.run(60)
    assert scene.open == [BLIND]
    assert Alert.objects.get().summary == "The login was refused."


def test_a_control_plane_that_starts_again_is_not_blind_before_its_first_samples(scene):
    scene.tick()
    scene.tick(5 * HOUR, sample=False)
    scene.run(15, step=3, sample=False)
    scene.run(60)
    assert not Alert.objects.exists()


@pytest.mark.parametrize("state", ["creating", "failed", "deleting"])
def test_only_a_ready_deployment_is_judged(scene, state):
    Deployment.objects.update(state=state)
    scene.set(scene.primary, **DOWN)
    scene.run(60, step=30)
    scene.run(135, step=45, sample=False)
    assert not Alert.objects.exists()


def test_a_member_that_leaves_the_set_takes_its_alert_along(scene):
    scene.fire()
    del scene.states[scene.secondary]
    scene.secondary.delete()
    scene.tick()
    assert Alert.objects.get().resolution == "gone"
    assert not Condition.objects.exists()


def test_a_tuning_applies_to_its_own_database_only(scene):
    other = scene.add_database("blog").deployment.members.last()
    scene.tune("replication_lag", warning=5, hold_seconds=0)
    scene.set(scene.secondary, lag=8)
    scene.set(other, lag=8)
    scene.run(90, step=30)
    assert Alert.objects.get().database == scene.database


def test_a_worker_that_decided_on_what_another_has_changed_since_decides_again(scene, monkeypatch):
    scene.tune("member_down", hold_seconds=0)
    scene.set(scene.secondary, **DOWN)
    scene.sample()

    def lock_after_another_worker():
        monkeypatch.setattr(conditions, "exclusively", exclusively)
        conditions.evaluate()
        return exclusively()

    monkeypatch.setattr(conditions, "exclusively", lock_after_another_worker)
    conditions.evaluate()
    assert scene.open == [MEMBER_DOWN]
