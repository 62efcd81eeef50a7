"""After a switch, the old members' files become a backup, from which the switch can be undone."""

import shutil

from django.conf import settings
from msgspec import structs

from controlplane.times.moments import shown
from provisioning.backups import locations, recovery, schedule, take, taking
from provisioning.backups.jobs.types import RESTORE, RestoreArgs
from provisioning.domain.text import sentence
from provisioning.drivers import data_files
from provisioning.drivers.mongod import Mongod
from provisioning.engine.outcomes import Call, Done, Fail, Next, OnHost, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import BackupPolicy, Host, Member, Occasion, OperationKind
from provisioning.runtime import hosts, jobs, members
from provisioning.switchover.jobs.types import LAST_WRITE
from provisioning.switchover.state import SwitchState, replaced_folder


def of(run: Run, member: Member) -> Mongod:
    return Mongod(settings.HOME, replaced_folder(run, member), members.member_user())


def _back_up_new_data(run: Run) -> None:
    """Its oplog is captured from that backup on. Needs a transaction."""
    database = run.operation.database
    is_queued = database.operations.unfinished().filter(kind=OperationKind.BACKUP).exists()
    if BackupPolicy.objects.filter(pk=database.pk, every_hours__gt=0).exists() and not is_queued:
        schedule.add_backup(database, Occasion.SCHEDULED)


def _keep_files(run: Run, reason: str) -> Fail:
    with run.fenced():
        _back_up_new_data(run)
    cause = f"The new members are serving, but the old data could not be backed up. {sentence(reason)}"
    return Fail(f"{cause} The old files stay on the hosts, where an operator can reach them.")


@step("switch_back_up", overdue=_keep_files)
def back_up(run: Run[SwitchState]) -> Outcome:
    state, rows = run.state, run.operation.deployment.members

    def look_at_files(host: Host) -> None:
        with run.fenced():
            rows.filter(host=host).update(planned_restart_at=None)
        for member in rows.filter(host=host):
            if not member.conf.arbiter:
                noted = (old := of(run, member)).folder / LAST_WRITE
                last = (noted.read_text().split() if noted.exists() else []) or ["0", "0"]
                state.progress[str(member.pk)] = [*map(int, last), int(data_files.written_at(old))]

    if outcome := hosts.on_each_host(run, look_at_files):
        return outcome
    source = rows.get(pk=max(state.progress, key=state.progress.__getitem__))
    assert state.old_spec
    assert state.switched_at
    files = taking.OldFiles(replaced_folder(run, source), state.old_spec, state.old_fcv, state.switched_at)
    return Call(take.tasks(Occasion.BEFORE_SWITCH, source, files), then=open_backup, otherwise=not_backed_up)


@step("switch_not_backed_up")
def not_backed_up(run: Run[SwitchState]) -> Outcome:
    return _keep_files(run, run.memory.returned.reason)


@step("switch_open_backup", deadline=jobs.deadline, overdue=_keep_files)
def open_backup(run: Run[SwitchState]) -> Outcome:
    """Tests that the backup opens, since it is about to be the only copy."""
    deployment = run.operation.deployment
    if not (backup := run.operation.backups.good().first()):
        return Next(remove)  # Its owner has deleted it already.
    if run.operation.queue != (queue := locations.reading_queue(backup, deployment)):
        return OnHost(queue)
    args = structs.asdict(recovery.recovery_args(backup, deployment.memory_mb))
    result = recovery.install_binaries(run, backup, None) or jobs.follow(
        run, RESTORE, lambda: RestoreArgs(**args, only_open=True)
    )
    if isinstance(result, Fail):
        return _keep_files(run, result.reason)
    return result if isinstance(result, Wait) else Next(remove)


@step("switch_remove_old")
def remove(run: Run[SwitchState]) -> Outcome:
    def remove_here(host: Host) -> None:
        jobs.clear(run.operation.pk)
        for member in run.operation.deployment.members.filter(host=host):
            if (folder := of(run, member).folder).exists():
                shutil.rmtree(folder)

    if outcome := hosts.on_each_host(run, remove_here):
        return outcome
    with run.fenced():
        run.end()
        _back_up_new_data(run)
    kept = run.operation.backups.good().first()
    until = f" until {shown(kept.kept_until)}" if kept and kept.kept_until else ""
    if run.state.follows_on:
        return Done(reason=f"The data as it was at the switch is kept as a backup{until}.")
    return Done(reason=f"The replaced data is kept as a backup{until}. To undo, restore that in place.")
