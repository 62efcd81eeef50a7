"""The backup before a delete. It copies a stopped member, which has every write even if the set is broken."""

import time

from msgspec import structs

from provisioning.backups import locations, recovery, take
from provisioning.backups.jobs.types import RESTORE, RestoreArgs
from provisioning.databases.failed_delete import BACKUP_FAILED
from provisioning.domain.cluster import ROUTERS
from provisioning.domain.text import sentence
from provisioning.drivers import customers, data_files, sharding
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Call, Done, Fail, OnHost, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Backup, BackupState, Database, Host, Member, Occasion
from provisioning.runtime import hosts, jobs, members, processes


class ChoiceState(State):
    # By member: when its files were last written.
    written_at: dict[str, float] = {}


class StopState(State):
    # By host.
    stopping_since: dict[str, float] = {}


class OpenState(State):
    # A cluster's parts are opened one after the other.
    opened: list[str] = []


def _failed(run: Run, reason: str, is_damaged: bool = False) -> Fail:
    with run.fenced():
        run.operation.backups.update(state=BackupState.DISCARDED)
        if is_damaged:
            run.operation.deployment.members.filter(is_final_source=True).update(has_damaged_files=True)
    return Fail(f"The final backup failed. {sentence(reason)}", BACKUP_FAILED)


def take_backup(source: Member | None = None) -> Call:
    return Call(take.tasks(Occasion.BEFORE_DELETE, source), otherwise=backup_failed)


@step("delete_unbacked", overdue=_failed)
def backup_failed(run: Run) -> Outcome:
    failure = run.memory.returned
    return _failed(run, failure.reason, is_damaged=failure.code == "backup_damaged")


@step("delete_choose_copy")
def choose_source(run: Run[ChoiceState]) -> Outcome:
    deployment, written_at = run.operation.deployment, run.state.written_at
    # Now, while the members still run.
    if not written_at and (wait := take.announce(run)):
        return wait

    def look_at_files(host: Host) -> None:
        for member in deployment.members.filter(host=host):
            written_at[str(member.pk)] = data_files.written_at(members.mongod_of(member))

    if outcome := hosts.on_each_host(run, look_at_files):
        return outcome
    primary = members.observe(deployment).primary

    def fitness(member: Member) -> tuple[float, ...]:
        is_primary = bool(primary and primary.address == member.address)
        # One that is syncing has no vote, or has been stopped on purpose, and writes the most.
        is_behind = member.is_too_stale or member.planned_restart_at or not member.conf.votes
        return (
            is_primary,
            # An earlier delete chose it while the members could still say who led.
            member.is_final_source or not is_behind,
            not member.has_damaged_files,
            member.is_final_source,
            not (member.conf.delay or member.is_too_stale),
            written_at.get(str(member.pk), 0),
        )

    copies = [m for m in deployment.members.filter(host__written_off_at=None) if not m.conf.arbiter]
    if not copies:
        return _failed(run, "its host is decommissioned")
    with run.fenced():
        deployment.members.update(is_final_source=False)
        Member.objects.filter(pk=max(copies, key=fitness).pk).update(is_final_source=True)
    return Done()


@step("delete_stop")
def stop(run: Run[StopState]) -> Outcome:
    deployment = run.operation.deployment

    def stop_all(host: Host) -> Wait | None:
        run.begin("stop", "Stop the members")
        since, waits = run.state.stopping_since.setdefault(host.pk, time.time()), []
        for member in deployment.members.filter(host=host):
            # Gently: its files become the last backup, and its journal may lack the latest writes.
            with members.mongod_of(member).lock():
                waits.append(processes.stop(member, since, processes.silence_limit()))
        return next(filter(None, waits), None)

    return hosts.on_each_host(run, stop_all) or Done()


@step("delete_back_up_files")
def back_up_files(run: Run) -> Outcome:
    return take_backup(run.operation.deployment.members.get(is_final_source=True))


@step("delete_close_cluster", overdue=_failed)
def close_cluster(run: Run) -> Outcome:
    """Shuts a cluster's users out and backs it up while it runs, since no one member has all the data."""
    deployment, database = run.operation.deployment, run.operation.database

    def start_all(host: Host) -> None:
        run.begin("close", "Block the cluster's users")
        here = deployment.members.filter(host=host).exclude(address="")
        with run.fenced():
            here.update(should_run=True)
        for member in here:
            with members.mongod_of(member).lock():
                processes.start(member)

    if outcome := hosts.on_each_host(run, start_all):
        return outcome
    routers = [members.endpoint(deployment, address) for address in deployment.addresses(ROUTERS)]
    usernames = [user.username for user in database.users.all()]
    customers.suspend_users(members.leader(deployment, ROUTERS), database.namespace, usernames)
    sharding.forget_cached_users(routers)
    return take_backup()


def _open(run: Run, backup: Backup) -> Outcome | None:
    deployment = run.operation.deployment
    if run.operation.queue != (queue := locations.reading_queue(backup, deployment)):
        return OnHost(queue)

    def args() -> RestoreArgs:
        return RestoreArgs(
            **structs.asdict(recovery.recovery_args(backup, deployment.memory_mb)), only_open=True
        )

    result = recovery.install_binaries(run, backup, None) or jobs.follow(run, RESTORE, args, backup.part)
    if isinstance(result, Fail):
        return _failed(run, result.reason, is_damaged=result.code == "files_refused")
    return result if isinstance(result, Wait) else None


@step("delete_open_backup", deadline=jobs.deadline, overdue=_failed)
def open_backup(run: Run[OpenState]) -> Outcome:
    """Tests that the backup opens. It is about to be the only copy, and no test restore will follow."""
    if not (backup := run.operation.backups.good().first()):
        return _failed(run, "it was removed")
    for each in backup.parts or [backup]:
        if each.part not in run.state.opened:
            if outcome := _open(run, each):
                return outcome
            with run.fenced():
                run.state.opened.append(each.part)
            jobs.clear(run.operation.pk, each.part)
    with run.fenced():
        Database.objects.filter(pk=run.operation.database_id).update(has_final_backup=True)
    return Done()
