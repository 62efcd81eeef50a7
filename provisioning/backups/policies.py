"""Keeps a database's backup policy in step with its backups: what is due when, and what is captured."""

from datetime import timedelta

from django.utils import timezone

from provisioning.backups import parts, repositories, retention
from provisioning.models import Backup, BackupPolicy, Database, DeploymentState, Occasion
from provisioning.models.backups import first_backup_time

DRILL_RETRY = timedelta(days=1)


def lock_policy(database: Database) -> BackupPolicy | None:
    """Locks and returns the policy row. To avoid deadlocks, lock it before changing any backup."""
    return BackupPolicy.objects.select_for_update(no_key=True).filter(pk=database.pk).first()


def replan(database: Database) -> None:
    """Recomputes the next backup, the next test restore, the oplog capture and the expiry dates.

    Call it in the transaction of any change to the backups or the policy. Any backup restarts the interval.
    """
    if (policy := lock_policy(database)) and policy.database.state == DeploymentState.READY:
        newest = database.backups.sound().first()
        _plan_capture(policy, newest)
        _plan_backup(policy, newest)
        _plan_drill(policy)
        policy.save()
        retention.set_expiry(policy.database)
    elif policy and policy.database.is_paused:
        # No backup follows, so if the newest was deleted or is damaged, the one before it must stay.
        retention.set_expiry(policy.database)


def suspend(database: Database) -> None:
    """Stops the backups, the test restores and the oplog capture, until `replan` finds it ready again."""
    stopped = dict.fromkeys(("next_backup_at", "backup_due_at", "next_drill_at", "position", "captured_at"))
    BackupPolicy.objects.filter(pk=database.pk).update(**stopped)


def record_restore_test(backup: Backup, is_sound: bool) -> None:
    lock_policy(backup.database)
    changes = {"proven_at": timezone.now()} if is_sound else {}
    Backup.objects.filter(pk=backup.whole or backup.pk).update(is_damaged=not is_sound, **changes)
    BackupPolicy.objects.filter(pk=backup.database_id).update(**changes)
    if not is_sound:
        repositories.close(backup)
    replan(backup.database)


def mark_unreplayable(backup: Backup, position: int) -> None:
    """Marks the slice at `position` damaged, so times from there to the next backup are not offered."""
    lock_policy(backup.database)
    if backup.oplog and position <= backup.oplog[-1][2]:
        return record_restore_test(backup, is_sound=False)  # That oplog is the backup's own.
    slices = backup.database.oplog_slices.filter(part=backup.part)
    if piece := slices.filter(last__gte=position).order_by("last").first():
        slices.filter(pk=piece.pk).update(is_damaged=True)
    return replan(backup.database)


def _is_cut_off(newest: Backup, policy: BackupPolicy) -> bool:
    """Returns whether a gap, a damaged slice or a new shard separates the backup from the present."""
    if newest.has_parts and any(at > newest.created_at for at in parts.joins_of(policy.database)):
        return True
    damaged = policy.database.oplog_slices.filter(is_damaged=True, last__gt=newest.position or 0)
    return (newest.position or 0) < (policy.chain or 0) or damaged.exists()


def _plan_backup(policy: BackupPolicy, newest: Backup | None) -> None:
    now, was_due_at = timezone.now(), policy.backup_due_at
    if not policy.every_hours or policy.database.is_migrating:
        due_at = None
    elif not newest or (policy.database.is_captured and not newest.is_replicated):
        # Soon: it is new, has lost its last backup, or has become a set, whose oplog needs one to start from.
        due_at = min(was_due_at or now, first_backup_time())
    elif newest.occasion == Occasion.BEFORE_SWITCH:
        due_at = now  # It is of the data that was replaced.
    elif _is_cut_off(newest, policy) or newest != policy.database.backups.good().first():
        due_at = now  # It is from before a gap, or a later one is damaged.
    elif any(each.is_repository_closed for each in (newest, *newest.parts)):
        due_at = now  # It shares data with a damaged one.
    else:
        due_at = newest.created_at + timedelta(hours=policy.every_hours)
    if due_at and due_at <= now:
        # Overdue from now on, unless it was so before.
        due_at = min(now, was_due_at or now)
    policy.next_backup_at = policy.backup_due_at = due_at


def _plan_drill(policy: BackupPolicy) -> None:
    """Schedules the next test restore. After a failed one, the retry keeps its time."""
    now, period = timezone.now(), timedelta(days=policy.drill_every_days)
    if not period:
        policy.next_drill_at = None
    elif policy.proven_at and policy.proven_at + period > now:
        policy.next_drill_at = policy.proven_at + period
    else:
        policy.next_drill_at = min(policy.next_drill_at or now, now + DRILL_RETRY)


def _plan_capture(policy: BackupPolicy, newest: Backup | None) -> None:
    # Without a schedule, the oplog since the last backup would pile up for ever.
    if not (
        policy.point_in_time
        and policy.database.is_captured
        and policy.every_hours
        and newest
        and newest.position
    ):
        policy.position = policy.chain = policy.captured_at = policy.hole_found_at = None
        policy.part_positions = {}
    elif newest.has_parts:
        _capture_parts(policy, newest)
    elif policy.position is None:
        policy.position, policy.chain = _resume_point(newest)
        policy.captured_at = timezone.now()


def _capture_parts(policy: BackupPolicy, newest: Backup) -> None:
    """Starts to capture each part that is not captured yet."""
    if policy.position is None:
        policy.part_positions, policy.chain, policy.captured_at = {}, 0, timezone.now()
    for part in newest.parts:
        if part.part not in policy.part_positions:
            policy.part_positions[part.part], chain = _resume_point(part)
            policy.chain = max(chain, policy.chain or 0)
    policy.position = min(policy.part_positions.values(), default=None)


def _resume_point(backup: Backup) -> tuple[int, int]:
    """Returns the position from which to capture the oplog after a backup, and its chain."""
    assert backup.position
    slices = backup.database.oplog_slices.filter(part=backup.part, last__gte=backup.position)
    latest = slices.order_by("last").last()
    return (latest.last, latest.chain) if latest else (backup.position, backup.position)
