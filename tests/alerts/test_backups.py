from datetime import timedelta

from django.utils import timezone

from provisioning.models import BackupPolicy, Member


def test_an_overdue_backup_alerts_after_an_hour_until_one_succeeds(scene):
    BackupPolicy.objects.create(database=scene.database, backup_due_at=timezone.now())
    scene.run(3560, step=40, deliver=False)
    assert scene.open == []
    scene.run(120, step=40, deliver=False)
    assert scene.open == [("backup_overdue", "critical")]
    BackupPolicy.objects.update(backup_due_at=timezone.now() + timedelta(days=1))
    scene.run(20)
    assert scene.open == []


def test_a_hole_and_a_stalled_capture_alert(scene):
    BackupPolicy.objects.create(database=scene.database)
    for field, minutes, fires in (
        ("hole_found_at", 5, True),
        ("hole_found_at", 65, False),
        ("captured_at", 15, True),
        ("captured_at", 2, False),
    ):
        BackupPolicy.objects.update(**{field: timezone.now() - timedelta(minutes=minutes)})
        scene.run(20)
        assert scene.open == [("oplog_hole", "warning")] * fires


def test_a_member_that_fell_off_the_oplog_alerts(scene):
    Member.objects.filter(pk=scene.third.pk).update(is_too_stale=True)
    scene.run(20)
    assert scene.open == [("member_too_stale", "critical")]


def test_a_failed_backup_alerts_and_a_failed_rehearsal_does_not(scene):
    scene.end_operation("failed", "rehearse")
    scene.tick()
    assert scene.open == []
    scene.end_operation("failed", "backup")
    scene.tick()
    assert scene.open == [("operation_failed", "critical")]
