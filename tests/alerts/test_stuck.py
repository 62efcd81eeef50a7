import pytest
from django.utils import timezone

from alerts.models import Alert
from alerts.services import channels
from provisioning.models import Database, Operation
from tests.support.alerts.scene import HOUR
from tests.support.rows.databases import make_operation

STUCK = [("operation_stuck", "critical")]


def change(operation, **fields):
    Operation.objects.filter(pk=operation.pk).update(**fields)


def wait_an_hour(scene, *progressing):
    """And then for the hold."""
    for seconds in (HOUR, 40, 40, 40):
        scene.clock.shift(seconds)
        for operation in progressing:
            change(operation, progressed_at=timezone.now())
        scene.tick(0)


def line(scene, *states):
    operations = []
    for state in states:
        scene.clock.shift(1)
        operations.append(make_operation(scene.database, state=state))
    return operations


def test_an_operation_without_progress_pages_once_for_its_line_and_resolves_when_it_moves(
    scene, pagerduty, browse_as, owner
):
    scene.page()
    first, _ = line(scene, "running", "queued")
    change(first, title="Restart", reason="Waiting: db1 has not stopped")
    scene.run(HOUR - 600, step=600)
    assert scene.open == []
    wait_an_hour(scene)
    (page,) = pagerduty.triggers("operation_stuck")
    assert "“Restart” has made no progress since 2031-03-04 09:40" in page["payload"]["summary"]
    assert page["payload"]["summary"].endswith("Waiting: db1 has not stopped")
    assert f"/operations/{first.pk}/" in browse_as(owner).get(Alert.objects.get().get_absolute_url()).text
    change(first, progressed_at=timezone.now())
    scene.tick()
    assert pagerduty.actions == ["trigger", "resolve"]


@pytest.mark.parametrize("ahead", ["paused", "running"])
def test_neither_a_pause_nor_a_place_behind_a_healthy_one_is_stuck(scene, ahead):
    first, _ = line(scene, ahead, "queued")
    wait_an_hour(scene, *[first] * (ahead == "running"))
    assert not Alert.objects.exists()


def test_the_next_in_line_is_stuck_only_an_hour_after_its_turn_came(scene):
    first, _ = line(scene, "running", "queued")
    wait_an_hour(scene, first)
    change(first, state="succeeded", finished_at=timezone.now())
    scene.run(200, step=40)
    assert scene.open == []
    wait_an_hour(scene)
    assert "No worker has started it." in Alert.objects.open().get().summary


def test_a_clone_that_waits_for_a_backup_leaves_the_alert_to_that_backup(scene):
    (backup,) = line(scene, "running")
    make_operation(scene.add_database("clone"), state="running", params={"after": str(backup.pk)})
    wait_an_hour(scene)
    assert Alert.objects.get().operation == backup


def test_a_delete_without_a_final_backup_is_stuck_like_any_other(scene):
    delete = make_operation(scene.database, "delete", state="running", params={"backup": False})
    wait_an_hour(scene)
    assert Alert.objects.get().operation == delete


def test_a_rehearsal_is_as_stuck_as_the_change_on_its_copy(scene):
    rehearsal = make_operation(scene.database, state="running")
    child = make_operation(scene.add_database("copy"), state="running", parent=rehearsal)
    Database.objects.filter(name="copy").update(is_scratch=True)
    wait_an_hour(scene, child)
    assert scene.open == []
    wait_an_hour(scene)
    assert Alert.objects.get().operation == rehearsal


def test_time_in_which_the_control_plane_was_down_pages_nobody(scene):
    (operation,) = line(scene, "running")
    scene.tick(5 * HOUR)
    scene.run(30)
    change(operation, progressed_at=timezone.now())
    scene.run(200, step=40)
    assert not Alert.objects.exists()


def test_operators_are_paged_for_a_sandboxs_stuck_operation(scene, pagerduty, operator):
    channels.add(operator, None, "pagerduty", "f" * 32)
    Database.objects.update(is_sandbox=True)
    line(scene, "running")
    wait_an_hour(scene)
    assert (scene.open, pagerduty.actions) == (STUCK, ["trigger"])
