"""Filling a new deployment's folders from a backup, before create starts its members."""

import time
from datetime import datetime

from django.conf import settings
from msgspec import structs

from controlplane.refusals import Refusal
from provisioning.backups import capture, locations, schedule
from provisioning.backups.jobs.types import RESTORE, RestoreArgs, RestoreResult, RestoreTarget
from provisioning.backups.recovery import backup_of, install_programs, recovery_args
from provisioning.backups.rules import window
from provisioning.databases import create
from provisioning.drivers import oplog
from provisioning.engine.outcomes import Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import (
    Backup,
    Database,
    Host,
    Member,
    OperationKind,
)
from provisioning.runtime import hosts, jobs, members

CAPTURE_SECONDS = 120


def required_backup(run: Run) -> Backup:
    if not isinstance(backup := backup_of(run.operation), Backup):
        raise Refusal("backup_gone", backup.reason)
    return backup


@step(create.give_up, lambda run: jobs.DEADLINE_SECONDS)
def restore_prepare(run: Run) -> Outcome:
    backup = backup_of(run.operation)
    if not isinstance(backup, Backup):
        return create.give_up(run, backup.reason) if isinstance(backup, Fail) else backup
    if "at" in run.operation.params:
        return Next("restore_await_oplog", locations.capture_queue(backup.database.deployment))
    return Next("restore_choose_host")


@step(create.give_up, lambda run: CAPTURE_SECONDS)
def restore_await_oplog(run: Run) -> Outcome:
    """The last moments are still only in the source's own oplog."""
    backup, at = required_backup(run), datetime.fromisoformat(run.operation.params["at"])
    source, base = backup.database, window.Base(backup.position or 0, backup.created_at)
    chains = capture.chains_of(source)
    if window.chain_to(at, base, chains):
        return Next("restore_choose_host")
    if not window.may_yet_reach(base, chains):
        return create.give_up(run, "the captured oplog has a hole before that time")
    if time.time() - run.memory.get("marked_at", 0) > 2 and not source.deleted_at:
        run.memory["marked_at"] = time.time()
        if primary := members.observe(source.deployment).primary:
            oplog.mark(members.endpoint(source.deployment, primary.address), "restore")
    capture.hurry(source.pk)
    return Wait(f"the oplog of {source} has not been captured up to that time", 0.3)


@step(create.give_up, lambda run: hosts.INSTALL_DEADLINE_SECONDS)
def restore_install(run: Run) -> Outcome:
    backup = required_backup(run)
    if outcome := install_programs(run, backup, moment_of(run)):
        return create.give_up(run, outcome.reason) if isinstance(outcome, Fail) else outcome
    if run.operation.on_sandbox:
        return Next("clone_fill", run.operation.queue)
    return Next("restore_seed", run.operation.queue) if is_seeded_from(run, backup) else Next("create_start")


def is_seeded_from(run: Run, backup: Backup) -> bool:
    """Otherwise the data is loaded over the network, from any host."""
    operation = run.operation
    is_conversion = operation.kind == OperationKind.CLONE and backup.version != operation.deployment.version
    return not (operation.on_sandbox or is_conversion or operation.deployment.is_sharded)


def moment_of(run: Run) -> datetime | None:
    at = run.operation.params.get("at")
    return datetime.fromisoformat(at) if at else None


@step(create.give_up, lambda run: jobs.DEADLINE_SECONDS)
def restore_seed(run: Run) -> Outcome:
    backup, deployment = required_backup(run), run.operation.deployment
    result = jobs.follow(run, RESTORE, lambda: _args(run, backup))
    if not isinstance(result, RestoreResult):
        return give_up(run, result) if isinstance(result, Fail) else result
    with run.fenced():
        run.note("check", result.checked)
        run.end()
        run.memory["is_seeded"] = True
        deployment.version, deployment.options = result.version, result.options
        deployment.save(update_fields=["version", "options"])
        deployment.members.update(wanted_version=deployment.version, wanted_options=deployment.options)
        if not result.has_ttls:
            # A pause would only keep a later TTL index from working.
            Database.objects.filter(pk=run.operation.database_id).update(expiry_paused_at=None)
        if "at" not in run.operation.params:
            schedule.note_proof(backup, is_sound=True)
    return Next("restore_spread", run.operation.queue)


def give_up(run: Run, failure: Fail) -> Outcome:
    """After the job's last try. Times that it could not replay are no longer offered."""
    position = jobs.failed_position(run)
    if position and isinstance(backup := backup_of(run.operation), Backup):
        with run.fenced():
            schedule.note_unreplayable(backup, position)
    return create.give_up(run, failure.reason)


def _args(run: Run, backup: Backup) -> RestoreArgs:
    deployment = run.operation.deployment
    seated = list(deployment.members.select_related("host"))
    for member in seated:
        if member.host_id == settings.HOST_ID:
            give_address(run, member)
    deployment.options = backup.options
    target = RestoreTarget(
        replica_set=deployment.replica_set,
        oplog_mb=int(deployment.oplog_size_mb),
        members=[(member.address, member.config) for member in seated],
        # Any other member finds its folder empty, and syncs.
        folders=[str(m.pk) for m in seated if m.host_id == settings.HOST_ID and not m.seat.arbiter],
    )
    return RestoreArgs(
        **structs.asdict(recovery_args(backup, deployment.memory_mb, moment_of(run))), target=target
    )


def give_address(run: Run, member: Member) -> None:
    assert isinstance(member.host, Host)
    member.address = create.free_address(member.host)
    with run.fenced():
        member.save(update_fields=["address"])
