"""The backup before a delete. It is of stopped files, which have every write even if the set is broken."""

import time

from django.conf import settings
from msgspec import structs

from provisioning.backups import locations, recovery, take
from provisioning.backups.jobs.types import RESTORE, RestoreArgs
from provisioning.databases import failed_delete
from provisioning.domain.cluster import ROUTERS
from provisioning.domain.text import sentence
from provisioning.drivers import customers, data_files, sharding
from provisioning.engine.outcomes import Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import BackupState, Host, Member, Occasion, OperationKind
from provisioning.runtime import hosts, jobs, members


def _unbacked(run: Run, reason: str) -> Next | Fail:
    with run.fenced():
        run.operation.backups.update(state=BackupState.DISCARDED)
    advice = "Delete the database again to try once more, or decline the last backup."
    return failed_delete.give_up(run, f"The last backup failed. {sentence(reason)}", advice)


@step(failed_delete.give_up)
def delete_choose_copy(run: Run) -> Outcome:
    operations = run.operation.database.operations
    has_served = operations.good_creates().exists()
    earlier = [operation.memory for operation in operations.filter(kind=OperationKind.DELETE)]
    is_backed_up = any(memory.get("is_backed_up") and "undo" not in memory for memory in earlier)
    if is_backed_up or not (has_served and settings.LAST_BACKUP_DAYS):
        return Next("delete_members")
    if run.operation.deployment.is_sharded:
        return Next("delete_close_cluster")
    deployment, written_at = run.operation.deployment, run.memory.setdefault("written_at", {})

    def look_at_files(host: Host) -> None:
        for member in deployment.members.filter(host=host):
            written_at[str(member.pk)] = data_files.written_at(members.mongod_of(member))

    if outcome := hosts.on_each_host(run, look_at_files):
        return outcome
    primary = members.observe(deployment).primary

    def fitness(member: Member) -> tuple[float, ...]:
        tries = [memory for memory in earlier if memory.get("copy") == str(member.pk)]
        is_primary = bool(primary and primary.address == member.address)
        # One that is syncing has no vote, or has been stopped on purpose, and writes the most.
        is_behind = member.is_too_stale or member.planned_restart_at or not member.seat.votes
        # By an earlier delete, while the members could still say who led. They have not run since.
        was_chosen = any("undo" not in memory for memory in tries)
        return (
            is_primary,
            was_chosen or not is_behind,
            not any(memory.get("did_not_open") for memory in tries),
            was_chosen,
            not (member.seat.delay or member.is_too_stale),
            written_at.get(str(member.pk), 0),
        )

    copies = [m for m in deployment.members.filter(host__written_off_at=None) if not m.seat.arbiter]
    if not copies:
        return _unbacked(run, "its host is dead")
    run.memory["copy"] = str(max(copies, key=fitness).pk)
    return Next("delete_stop")


@step(_unbacked)
def delete_close_cluster(run: Run) -> Outcome:
    """No one member's files hold a cluster, so it is read while it runs, once its users cannot write."""
    deployment, database = run.operation.deployment, run.operation.database

    def start_all(host: Host) -> None:
        run.begin("close", "Close the cluster to its users")
        here = deployment.members.filter(host=host).exclude(address="")
        with run.fenced():
            here.update(should_run=True)
        for member in here:
            with members.mongod_of(member).lock():
                members.start(member)

    if outcome := hosts.on_each_host(run, start_all):
        return outcome
    routers = [members.endpoint(deployment, address) for address in deployment.addresses(ROUTERS)]
    usernames = [user.username for user in database.users.all()]
    customers.suspend_users(members.leader(deployment, ROUTERS), database.namespace, usernames)
    sharding.forget_cached_users(routers)
    return take.begin(run, Occasion.BEFORE_DELETE, "delete_open_backup", "delete_unbacked")


@step(failed_delete.give_up)
def delete_stop(run: Run) -> Outcome:
    deployment = run.operation.deployment

    def stop_all(host: Host) -> Wait | None:
        run.begin("stop", "Stop the members")
        # Not killed: its files become the last backup, and its journal may lack the latest writes.
        since = run.memory.setdefault("stopping_since", {}).setdefault(host.pk, time.time())
        waits = [members.stop(member, since) for member in deployment.members.filter(host=host)]
        return next(filter(None, waits), None)

    copy = deployment.members.get(pk=run.memory["copy"])
    return hosts.on_each_host(run, stop_all) or take.begin_from_files(
        run, copy, Occasion.BEFORE_DELETE, "delete_open_backup", "delete_unbacked"
    )


@step(_unbacked)
def delete_unbacked(run: Run) -> Outcome:
    run.memory["did_not_open"] = run.memory["backup"].get("code") == "backup_damaged"
    return _unbacked(run, take.failure_of(run))


@step(_unbacked, lambda run: jobs.DEADLINE_SECONDS)
def delete_open_backup(run: Run) -> Outcome:
    """It is about to be the only copy, and no drill will follow."""
    backup, memory_mb = run.operation.backups.good().first(), run.operation.deployment.memory_mb
    if not backup:
        return _unbacked(run, "it was removed")
    if run.operation.queue != (queue := locations.reading_queue(backup, run.operation.deployment)):
        return Next("delete_open_backup", queue)
    result = jobs.follow(
        run,
        RESTORE,
        lambda: RestoreArgs(**structs.asdict(recovery.recovery_args(backup, memory_mb)), only_open=True),
    )
    if isinstance(result, Fail):
        run.memory["did_not_open"] = getattr(result, "code", "") == "files_refused"
        return _unbacked(run, result.reason)
    if isinstance(result, Wait):
        return result
    run.memory["is_backed_up"] = True
    return Next("delete_members")
