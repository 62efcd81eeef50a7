import pytest
from django.db.models import Max
from django.utils import timezone

from alerts import operations
from alerts.models import Alert
from controlplane.accounts.models import Event
from provisioning.engine import runner
from provisioning.engine.outcomes import Done, refused
from provisioning.models import Database, Deployment, OperationState
from tests.support.alerts.scene import HOUR
from tests.support.rows.databases import make_operation


def test_a_failed_operation_fires_once_with_its_reason(scene, pagerduty):
    scene.page()
    operation = scene.end_operation("failed", reason="db1 did not start.")
    scene.run(30)
    alert = Alert.objects.get()
    assert (alert.kind, alert.severity, alert.operation) == ("operation_failed", "critical", operation)
    assert alert.summary == "“Change version to 8.3.7” failed. db1 did not start."
    assert pagerduty.actions == ["trigger"]


@pytest.mark.parametrize(
    ("state", "severity"), [(OperationState.FAILED, "critical"), (OperationState.ROLLED_BACK, "warning")]
)
def test_an_ending_that_the_engine_records_is_paged_with_its_reason(
    scene, pagerduty, define, state, severity
):
    scene.page()
    define(ends=lambda run: Done(state, "db1 did not start."))
    operation = make_operation(scene.database, step="ends", due_at=timezone.now())
    runner.advance(operation.pk, [operation.queue])
    operations.report_failures()
    scene.deliver()
    (page,) = pagerduty.triggers(f"operation_{state}")
    assert page["payload"]["severity"] == severity
    assert "db1 did not start." in page["payload"]["custom_details"]["What is wrong"]


def test_a_rollback_warns_and_other_endings_are_quiet(scene):
    for state in ("succeeded", "cancelled", "rolled_back"):
        scene.end_operation(state)
    scene.tick()
    assert scene.open == [("operation_rolled_back", "warning")]


def test_a_change_that_the_engine_refuses_with_nothing_touched_alerts_nobody(scene, pagerduty, define):
    scene.page()
    define(refuses=lambda run: refused("8.0 is final"))
    operation = make_operation(scene.database, step="refuses", due_at=timezone.now())
    runner.advance(operation.pk, [operation.queue])
    operations.report_failures()
    scene.deliver()
    assert Event.objects.filter(kind="operation.failed").exists()
    assert (Alert.objects.count(), pagerduty.requests) == (0, 0)


def test_a_failed_create_fires_though_its_deployment_never_was_ready(scene):
    Deployment.objects.update(state="failed")
    scene.end_operation("failed", kind="create")
    scene.run(30)
    assert scene.open == [("operation_failed", "critical")]


def test_an_event_that_commits_after_a_later_one_is_not_missed(scene):
    scene.end_operation("failed", kind="restart")
    slow = Event.objects.get()
    place, slow_id = slow.created_at, slow.pk
    slow.delete()
    scene.clock.shift(5)
    scene.end_operation("failed")
    scene.tick()
    slow.pk, slow.created_at = slow_id, place
    slow.save()
    assert slow_id < Event.objects.aggregate(last=Max("pk"))["last"]
    scene.tick()
    assert {alert.subject for alert in Alert.objects.all()} == {"restart", "change_version"}


def test_a_failure_from_while_the_worker_was_away_is_found_and_told(scene, pagerduty):
    scene.page()
    scene.end_operation("failed")
    scene.clock.shift(48 * HOUR)
    operations.report_failures(all_history=True)
    scene.tick()
    assert scene.open == [("operation_failed", "critical")]
    assert pagerduty.actions == ["trigger"]


def test_a_failure_that_was_put_right_between_two_looks_is_still_told(scene, pagerduty):
    scene.page()
    scene.end_operation("failed")
    scene.clock.shift(1)
    scene.end_operation("succeeded")
    scene.tick(1)
    assert Alert.objects.get().resolution == "succeeded"
    assert pagerduty.actions == ["trigger", "resolve"]


def test_success_at_something_else_resolves_nothing(scene):
    scene.end_operation("failed")
    scene.tick()
    scene.end_operation("succeeded", kind="restart")
    scene.tick()
    assert Alert.objects.get().state == "firing"


def test_a_second_failure_is_the_same_alert_and_starts_the_clear_time_again(scene, pagerduty):
    scene.page()
    scene.end_operation("failed")
    scene.tick()
    scene.tick(5 * HOUR)
    second = scene.end_operation("failed")
    scene.tick()
    scene.tick(5 * HOUR)
    assert Alert.objects.open().get().operation == second
    scene.tick(HOUR)
    assert Alert.objects.get().resolution == "expired"
    assert pagerduty.actions == ["trigger", "resolve"]


def fail_again_after_a_success(scene):
    scene.page()
    for state in ("failed", "succeeded", "failed"):
        scene.end_operation(state)
        scene.tick()


def test_a_failure_that_the_meter_holds_is_sent_when_twelve_hours_end_and_expires_after(scene, pagerduty):
    fail_again_after_a_success(scene)
    scene.run(11 * HOUR, step=HOUR)
    assert pagerduty.actions == ["trigger", "resolve"]
    scene.run(6 * HOUR, step=HOUR)
    assert pagerduty.actions == ["trigger", "resolve", "trigger"]
    scene.tick(HOUR)
    assert (scene.open, pagerduty.incidents) == ([], {})


@pytest.mark.parametrize(("put_right", "pages"), [(False, 2), (True, 1)])
def test_a_held_failure_is_sent_after_the_worker_was_away_unless_it_was_put_right(
    scene, pagerduty, put_right, pages
):
    fail_again_after_a_success(scene)
    if put_right:
        scene.end_operation("succeeded")
    scene.clock.shift(30 * HOUR)
    operations.resolve_due()
    scene.tick()
    assert pagerduty.actions == ["trigger", "resolve"] * pages


def test_turning_the_rule_off_resolves_and_old_failures_stay_read(scene):
    scene.end_operation("failed")
    scene.tick()
    scene.tune("operation_failed", enabled=False)
    scene.end_operation("failed", kind="restart")
    scene.tick()
    scene.tune("operation_failed", enabled=True)
    scene.tick()
    assert Alert.objects.get().resolution == "rule_changed"


def test_deleting_the_database_resolves(scene):
    scene.end_operation("failed")
    scene.tick()
    Database.objects.update(deleted_at=timezone.now())
    scene.tick()
    assert Alert.objects.get().resolution == "gone"
