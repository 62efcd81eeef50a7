"""Fills a new deployment's folders from a backup, before its members are started."""

import time
from datetime import datetime

from django.conf import settings
from msgspec import structs

from controlplane.refusals import Refusal
from provisioning.backups import capture, locations, policies
from provisioning.backups.jobs.types import RESTORE, RestoreArgs, RestoreResult, RestoreTarget
from provisioning.backups.recovery import backup_of, install_binaries, recovery_args
from provisioning.backups.rules import window
from provisioning.databases import create
from provisioning.drivers import oplog
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import same_host, step
from provisioning.models import (
    Backup,
    Database,
    Deployment,
    Host,
    Member,
)
from provisioning.restores.params import RestoreParams
from provisioning.runtime import hosts, jobs, members

CAPTURE_SECONDS = 120


def required_backup(run: Run) -> Backup:
    if not isinstance(backup := backup_of(run.operation), Backup):
        raise Refusal("backup_gone", backup.reason)
    return backup


class OplogState(State):
    marked_at: float = 0


def _capturing_host(run: Run) -> str:
    backup = backup_of(run.operation)
    return locations.capture_queue(
        backup.database.deployment if isinstance(backup, Backup) else run.operation.deployment
    )


@step("restore_await_oplog", on=_capturing_host, deadline=lambda run: CAPTURE_SECONDS)
def await_oplog(run: Run[OplogState]) -> Outcome:
    """Waits for the capture, since the last moments may still be only in the source's own oplog."""
    backup, at = required_backup(run), restore_time(run)
    assert at
    source, base = backup.database, window.Base(backup.position or 0, backup.created_at)
    chains = capture.chains_of(source)
    if window.chain_to(at, base, chains):
        return Done()
    if not window.may_yet_reach(base, chains):
        return Fail("the captured oplog has a gap before that time")
    if time.time() - run.state.marked_at > 2 and not source.deleted_at:
        run.state.marked_at = time.time()
        for each in backup.parts or [backup]:
            if primary := members.observe(source.deployment, part=each.part).primary:
                oplog.mark(members.endpoint(source.deployment, primary.address), "restore")
    capture.request_slice(source.pk)
    return Wait(f"the oplog of {source} has not been captured up to that time", 0.3)


def restore_time(run: Run) -> datetime | None:
    return RestoreParams.of(run.operation).at


@step("restore_install", on=same_host, deadline=hosts.install_deadline)
def install(run: Run) -> Outcome:
    return install_binaries(run, required_backup(run), restore_time(run)) or Done()


@step("restore_seed", on=same_host, deadline=jobs.deadline)
def seed(run: Run) -> Outcome:
    backup = required_backup(run)
    result = jobs.follow(run, RESTORE, lambda: restore_args(run, backup))
    if not isinstance(result, RestoreResult):
        return give_up(run, result) if isinstance(result, Fail) else result
    record(run, backup, result)
    return Done()


def record(run: Run, backup: Backup, result: RestoreResult) -> None:
    deployment = run.operation.deployment
    with run.fenced():
        run.note("check", result.checked)
        run.end()
        deployment.version, deployment.options = result.version, result.options
        deployment.save(update_fields=["version", "options"])
        deployment.members.update(wanted_version=deployment.version, wanted_options=deployment.options)
        if not result.has_ttls:
            # A pause would only keep a later TTL index from working.
            Database.objects.filter(pk=run.operation.database_id).update(expiry_paused_at=None)
        if not restore_time(run):
            policies.record_restore_test(backup, is_sound=True)


def give_up(run: Run, failure: Fail, part: str = "") -> Outcome:
    """Fails after the job's last try. Times that it could not replay are no longer offered."""
    position = jobs.failed_position(run, part)
    if position and isinstance(backup := backup_of(run.operation), Backup):
        # A gap in any part's oplog is one for the whole cluster, so the first serves if none is named.
        rows = sorted(backup.parts, key=lambda row: row.part != part) or [backup]
        with run.fenced():
            policies.mark_unreplayable(rows[0], position)
    return failure


def restore_args(run: Run, backup: Backup) -> RestoreArgs:
    deployment = run.operation.deployment
    configured = list(deployment.members.filter(part=backup.part).select_related("host"))
    for member in configured:
        # A cluster's have theirs already, since its other parts name them.
        if member.host_id == settings.HOST_ID and not backup.part:
            assign_address(run, member)
    deployment.options = backup.options
    target = RestoreTarget(
        replica_set=deployment.set_name(backup.part),
        oplog_mb=int(deployment.oplog_size_mb),
        members=[(member.address, member.config) for member in configured],
        # Any other member finds its folder empty, and syncs.
        folders=[str(m.pk) for m in configured if m.host_id == settings.HOST_ID and not m.conf.arbiter],
        sets={row.part: seed_list(deployment, row.part) for row in backup.listed.parts},
    )
    return RestoreArgs(
        **structs.asdict(recovery_args(backup, deployment.memory_mb, restore_time(run))), target=target
    )


def seed_list(deployment: Deployment, part: str) -> str:
    # A hidden member is no way into its set.
    addresses = [
        member.address for member in deployment.members.filter(part=part) if member.conf.serves_clients
    ]
    return f"{deployment.set_name(part)}/{','.join(addresses)}"


def assign_address(run: Run, member: Member) -> None:
    assert isinstance(member.host, Host)
    member.address = create.free_address(member.host)
    with run.fenced():
        member.save(update_fields=["address"])
