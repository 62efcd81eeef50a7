"""The steps that give lost members their files again, from the backup that leads furthest."""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from controlplane.times.moments import shown
from provisioning.backups import key, policies, relisting, replays
from provisioning.backups.recovery import install_binaries, recovery_args
from provisioning.backups.rules.cut import MARGIN
from provisioning.backups.rules.window import TICK
from provisioning.domain.text import sentence
from provisioning.domain.versions import Series
from provisioning.drivers import store
from provisioning.drivers.scratch import FilesRefused
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import same_host, step
from provisioning.models import (
    Backup,
    BackupPolicy,
    Database,
    Host,
    Member,
    Occasion,
    OperationKind,
    OperationState,
    OplogSlice,
)
from provisioning.recovery import users
from provisioning.recovery.jobs.types import REBUILD, LostSet, RebuildArgs, RebuildResult
from provisioning.recovery.state import RecoverState, note
from provisioning.runtime import hosts, jobs, processes

# After these an older backup is tried. After any other, such as a full disk, it would only lose data.
BACKUP_FAULTS = (store.DAMAGED, store.MISSING, FilesRefused.code, "check_failed", "shard_missing")


def _far_future() -> datetime:
    return timezone.now() + timedelta(days=365)


def replayable(backup: Backup) -> list[OplogSlice]:
    """Returns the slices that follow the backup, up to a gap or a damaged one."""
    slices = replays.slices_after(backup, _far_future()) if backup.position else []
    return slices[: next((n for n, piece in enumerate(slices) if piece.is_damaged), None)]


def reach(backup: Backup) -> datetime:
    assert backup.consistent_at
    if backup.has_parts:
        limit = min(map(reach, backup.parts), default=backup.consistent_at) - MARGIN - TICK
        return replays.last_moment(backup, limit) or backup.consistent_at
    return max([backup.consistent_at, *(piece.last_at for piece in replayable(backup)[-1:])])


def _seeding_queue(run: Run) -> str:
    holders = Member.objects.filter(deployment=run.operation.deployment_id)
    return Host(pk=min(holders, key=lambda m: (m.conf.arbiter, -m.conf.priority)).host_id).queue


@step("recover_choose_backup", on=_seeding_queue)
def choose_backup(run: Run) -> Outcome:
    database, state = run.operation.database, run.enclosing(RecoverState)
    run.begin("choose", "Find the newest backup and oplog in the backup store")
    key.ensure()
    # The last slices' receipts were lost with the host.
    relisting.relist(database)
    candidates = list(database.backups.sound().exclude(pk__in=state.skipped).defer("collections"))
    best = max(candidates, key=lambda backup: (reach(backup), backup.consistent_at), default=None)
    if not best and _was_backed_up(database):
        return Fail(" ".join([*state.notes, "The backup store has no restorable backup of this database."]))
    if best and _was_deleted(database, best):
        return Fail(
            f"It was being deleted at {best}. Delete it again, or restore that backup to a new database."
        )
    state.backup = best.pk if best else None
    return Done() if run.operation.deployment.is_sharded else Next(install)


def _was_backed_up(database: Database) -> bool:
    """An empty database must not pass for one whose backups are only out of reach."""
    succeeded = database.operations.filter(kind=OperationKind.BACKUP, state=OperationState.SUCCEEDED)
    return database.backups.good().exists() or succeeded.exists()


def _was_deleted(database: Database, newest: Backup) -> bool:
    failed = database.operations.filter(kind=OperationKind.DELETE, state=OperationState.FAILED)
    return newest.occasion == Occasion.BEFORE_DELETE and not failed.filter(pk=newest.operation_id).exists()


def chosen_backup(run: Run) -> Backup | None:
    pk = run.enclosing(RecoverState).backup
    return Backup.objects.get(pk=pk) if pk else None


@step("recover_install", on=same_host, deadline=hosts.install_deadline)
def install(run: Run) -> Outcome:
    if backup := chosen_backup(run):
        return install_binaries(run, backup, _far_future() if replayable(backup) else None) or Next(rebuild)
    return hosts.install(run, run.operation.deployment.version) or Next(rebuild)


@step("recover_rebuild", on=same_host, deadline=jobs.deadline)
def rebuild(run: Run) -> Outcome:
    backup = chosen_backup(run)
    result = jobs.follow(run, REBUILD, lambda: _args(run, backup))
    if isinstance(result, Wait):
        return result
    if isinstance(result, Fail):
        has_fallen_back = backup and fall_back(run, backup, result, jobs.failed_position(run))
        return Next(choose_backup) if has_fallen_back else result
    record(run, backup, result)
    return Done()


def record(run: Run, backup: Backup | None, result: RebuildResult) -> None:
    _store_spec(run, result)
    with run.fenced():
        run.note("check", result.checked)
        run.end()
        note(run, _outcome(run, backup))
        _note_lost_switch(run)
        users.choose_truth(run.operation.deployment, run.enclosing(RecoverState))
        stop_capture(run.operation.database)


def _note_lost_switch(run: Run) -> None:
    """After a restore in place, the store has only the replaced data until the next backup ends."""
    as_of, backups = run.enclosing(RecoverState).as_of, run.operation.database.backups.good()
    if as_of and (
        replaced := backups.filter(occasion=Occasion.BEFORE_SWITCH, consistent_at__gte=as_of).last()
    ):
        note(
            run,
            f"This is the data that “{replaced.operation.title}” had REPLACED. Restore it in place again.",
        )


def newest_in_store(database: Database) -> datetime | None:
    key.ensure()
    relisting.relist(database)
    return max(map(reach, database.backups.sound().defer("collections")), default=None)


def stop_capture(database: Database) -> None:
    """The new oplog does not continue the old. Its capture begins with its first backup."""
    BackupPolicy.objects.filter(pk=database.pk).update(position=None, captured_at=None, hole_found_at=None)


def _seeded(run: Run) -> list[Member]:
    """Returns the members that get files. Any other finds its folder empty, and syncs."""
    return [m for m in run.operation.deployment.members.filter(host=settings.HOST_ID) if not m.conf.arbiter]


def _args(run: Run, backup: Backup | None) -> RebuildArgs:
    deployment, source = run.operation.deployment, None
    if backup:
        slices = replayable(backup)
        source = recovery_args(backup, deployment.memory_mb, _far_future() if slices else None)
        if source.replay:
            source.replay.slices, source.replay.is_to_end = source.replay.slices[: len(slices)], True
    run.enclosing(RecoverState).as_of = reach(backup) if backup else None
    confs = [(member.address, member.config) for member in Member.objects.filter(deployment=deployment)]
    lost = (
        LostSet(deployment.replica_set, int(deployment.oplog_size_mb), confs, deployment.term)
        if deployment.replica_set
        else None
    )
    return RebuildArgs(source, deployment.version, lost, [str(member.pk) for member in _seeded(run)])


def fall_back(run: Run, backup: Backup, failure: Fail, position: int | None) -> bool:
    """Has the next try use less of the oplog, or an older backup, if the store's contents are at fault."""
    state = run.enclosing(RecoverState)
    ends = [*(piece.last for piece in replayable(backup)), *(last for *_, last in backup.oplog)]
    is_oplog = bool(position) and any(last >= (position or 0) for last in ends)
    if not is_oplog and failure.code not in BACKUP_FAULTS:
        return False
    jobs.clear(run.operation.pk)
    with run.fenced():
        run.end(failure.reason, failed=True)
        run.memory.task.tries.clear()
        if position and is_oplog:
            policies.mark_unreplayable(backup, position)
            note(run, "A part of its captured oplog is damaged.")
        else:
            state.skipped.append(backup.listed.pk)
            note(run, f"The backup of {backup.listed} did not restore. {sentence(failure.reason)}")
    return True


def _store_spec(run: Run, result: RebuildResult) -> None:
    """Stores the version that the files need. Within a series, the database keeps its patch and options."""
    deployment = run.operation.deployment
    with run.fenced():
        if Series.of(result.version) != Series.of(deployment.version):
            note(run, f"It runs {result.version}, which wrote that data, and not {deployment.version}.")
            deployment.version, deployment.options = result.version, result.options
            deployment.save(update_fields=["version", "options"])
        afresh = {"restarts": 0, "last_error": "", "is_too_stale": False, "planned_restart_at": None}
        deployment.members.update(**deployment.member_fields, **afresh)
    for member in _seeded(run):
        # It notes that in the folder, so that a recovery that fails from here on can be taken up again.
        processes.next_launch(member)


def _outcome(run: Run, backup: Backup | None) -> str:
    as_of, database = run.enclosing(RecoverState).as_of, run.operation.database
    if not (backup and as_of):
        return "It had no backup, and is back EMPTY."
    back = f"It is back with its data as of {shown(as_of)}"
    if backup.has_parts:
        return f"{back}, the last moment that the backup store has for every shard and the config servers."
    if not run.operation.deployment.replica_set:
        return f"{back}, its newest backup: a standalone has no oplog, so later writes are lost."
    if not replayable(backup):
        return f"{back}, its newest backup: no oplog was captured after that, so later writes are lost."
    if (later := database.oplog_slices.order_by("last").last()) and later.last > replayable(backup)[-1].last:
        return f"{back}. The oplog up to {shown(later.last_at)} comes after a gap, and cannot be replayed."
    return f"{back}, the end of its captured oplog."
