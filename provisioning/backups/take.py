"""Takes a backup. Other workflows call these steps too, so none has to wait for a second one."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone
from msgspec import to_builtins
from pymongo.errors import PyMongoError

from controlplane.accounts.events import record_event
from provisioning.backups import descriptions, key, policies, repositories
from provisioning.backups.jobs.types import (
    BACKUP,
    CLUSTER_BACKUP,
    REPOSITORY_DAMAGED,
    SANDBOX_BACKUP,
    BackupArgs,
    BackupResult,
)
from provisioning.backups.rules import source as rules
from provisioning.domain import choices, cluster
from provisioning.domain.spec import Spec
from provisioning.domain.text import megabytes, sentence
from provisioning.domain.versions import Series
from provisioning.drivers import checkpoints, sharding
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.models import (
    Backup,
    BackupState,
    Host,
    Member,
    Occasion,
    OperationState,
    Topology,
)
from provisioning.runtime import hosts, jobs, loans, members, signals

CHECKPOINT_OPTION = "storage.syncPeriodSecs"
SWITCH_BACKUP_DAYS = 7


class OldFiles(State):
    """The files that a member had before a switchover, and what they were written with."""

    folder: str
    spec: Spec
    fcv: str
    stopped_at: datetime


class TakeState(State):
    occasion: Occasion
    # The member whose host runs the job. `address` and `primary` are set only if it runs.
    member: str = ""
    address: str = ""
    primary: str = ""
    version: str = ""
    old_files: OldFiles | None = None
    # How it ends, once it has tidied up.
    checked: str = ""
    failure: str = ""
    code: str = ""


def tasks(occasion: Occasion, stopped: Member | None = None, old_files: OldFiles | None = None) -> list[Task]:
    """Plans a backup. With `stopped`, it is of the files of that member, which no process has open."""
    if stopped:
        return [Task(copy, TakeState(occasion, str(stopped.pk), old_files=old_files))]
    return [Task(choose, TakeState(occasion))]


def announce(run: Run[Any]) -> Wait | None:
    """Says that files are about to be copied, and waits if a receiver has something to erase first."""
    answers = signals.backup_begins.send_robust(None, database=run.operation.database)
    if any(isinstance(answer, Exception) for _, answer in answers):
        return Wait("what must stay out of the backup could not be erased yet", 1)
    reasons = [answer for _, answer in answers if answer and isinstance(answer, str)]
    return Wait(reasons[0], 0.3, is_progressing=True) if reasons else None


def _source(run: Run[TakeState]) -> Member:
    return Member.objects.get(pk=run.state.member)


def _source_queue(run: Run[TakeState]) -> str:
    return Host(pk=_source(run).host_id).queue


def _abandon(run: Run[TakeState], reason: str) -> Outcome:
    run.end(failed=not run.operation.cancel_requested)
    run.state.failure = sentence(reason)
    with run.fenced():
        run.operation.backups.filter(state=BackupState.TAKING).update(state=BackupState.DISCARDED)
    return Next(tidy) if run.state.member else _conclude(run)


def _conclude(run: Run[TakeState], untidied: str = "") -> Done | Fail:
    if not run.state.failure:
        return Done(reason=run.state.checked)
    return (
        Done(OperationState.CANCELLED)
        if run.operation.cancel_requested
        else Fail(run.state.failure, run.state.code)
    )


@step("backup_choose", overdue=_abandon)
def choose(run: Run[TakeState]) -> Outcome:
    deployment, state = run.operation.deployment, run.state
    if run.operation.cancel_requested:
        return _abandon(run, "it was cancelled")
    if run.operation.on_sandbox:
        away = hosts.members_on_silent_hosts(deployment)
        state.member = str(min(deployment.members.all(), key=lambda member: member.address in away).pk)
        return Next(copy)
    if deployment.is_sharded:
        return _choose_router(run)
    loans.release_write_lock(deployment)
    if wait := announce(run):
        return wait
    seen = members.observe(deployment)
    if not (seen.primary and seen.primary.writable):
        return Wait("there is no primary", 0.5)
    previous = run.operation.database.backups.good().values_list("member", flat=True).first()
    if not (source := rules.source_of(seen, hosts.members_on_silent_hosts(deployment), previous or "")):
        return Wait(f"no member is fit to be copied: {seen.why_unsettled}", 0.5)
    state.member, state.address = str(deployment.members.get(address=source.address).pk), source.address
    state.primary = seen.primary.address if deployment.topology == Topology.REPLICA_SET else ""
    state.version = source.version
    return Next(copy)


def _choose_router(run: Run[TakeState]) -> Outcome:
    deployment = run.operation.deployment
    seen = members.observe(deployment)
    if not (seen.primary and seen.parts[cluster.CONFIG].primary):
        return Wait(seen.why_unsettled or "there is no primary", 0.5)
    # A shard that has not joined holds nothing, and may never have run.
    joined = sharding.shards(members.endpoint(deployment, seen.primary.address))
    primaries = [primary.address for name in joined if (primary := seen.parts[name].primary)]
    if len(primaries) < len(joined):
        return Wait(seen.why_unsettled or "a shard has no primary", 0.5)
    if not loans.stop_balancer(run):
        return Wait("the balancer is finishing its move", 0.5)
    loans.keep_history(run, primaries, jobs.DEADLINE_SECONDS)
    away = hosts.members_on_silent_hosts(deployment)
    router = min(deployment.seeds, key=lambda router: router.address in away)
    members.record(deployment.seeds, seen, timezone.now())
    run.state.member = str(router.pk)
    return Next(copy)


@step("backup_copy", on=_source_queue, deadline=jobs.deadline, overdue=_abandon)
def copy(run: Run[TakeState]) -> Outcome:
    if run.operation.cancel_requested:
        return _abandon(run, "it was cancelled")
    if run.operation.backups.good().exists():
        return Next(tidy)  # A worker died just after it had stored the result.
    is_sharded = run.operation.deployment.is_sharded
    job_type = CLUSTER_BACKUP if is_sharded else SANDBOX_BACKUP if run.operation.on_sandbox else BACKUP
    ending = jobs.watch(run, job_type, lambda: _args(run))
    if isinstance(ending, Fail) and ending.code == REPOSITORY_DAMAGED:
        with run.fenced():
            repositories.close(run.operation.backups.get(state=BackupState.TAKING))
        ending = jobs.RetryableError(ending.reason.rstrip("."))
    match ending:
        case Wait():
            return ending
        case Fail(reason, code):
            run.state.code = code
            return _abandon(run, reason)
        case jobs.RetryableError():
            if failure := jobs.try_again(run, ending):
                return _abandon(run, failure.reason)
            has_choice = is_sharded or run.state.address
            return Next(choose) if has_choice else Wait("trying again", 1)
        case BackupResult():
            _record_backup(run, ending)
    return Next(tidy)


def _args(run: Run[TakeState]) -> BackupArgs:
    operation, state, source = run.operation, run.state, _source(run)
    deployment, version = operation.deployment, state.version or source.wanted_version
    facts = {
        "version": version,
        "fcv": deployment.fcv or str(Series.of(version)),
        "options": source.wanted_options,
        "is_replicated": deployment.topology == Topology.REPLICA_SET,
        "member": source.address,
    }
    if old := state.old_files:
        facts |= {"version": old.spec.version, "fcv": old.fcv, "options": old.spec.options}
    is_dump = operation.on_sandbox or deployment.is_sharded
    if is_dump:
        # Its files are those of a new server, with nothing of the source's.
        facts |= {"fcv": str(Series.of(version)), "options": {}, "is_replicated": False}
    key.ensure()
    with run.fenced():
        policies.lock_policy(operation.database)
        owners = {"team_id": operation.team_id, "database": operation.database}
        place = {"repository": repositories.for_next_backup(operation.database, source.address)}
        backup, _ = operation.backups.update_or_create(
            state=BackupState.TAKING, defaults=facts | owners | place | {"occasion": state.occasion}
        )
    checkpoint_seconds = choices.flat(source.wanted_options).get(CHECKPOINT_OPTION, checkpoints.USUAL_SECONDS)
    if state.address:
        loans.record_paused_checkpoints(run, state.address, checkpoint_seconds)
    access = members.access(deployment)
    return BackupArgs(
        key=access.key,
        ca_file=access.ca_file,
        member=old.folder if old else state.member,
        address=state.address,
        primary=state.primary,
        source=jobs.access_to(operation.database) if is_dump else None,
        namespace=operation.database.namespace,
        version=backup.version,
        backup=str(backup.pk),
        repository=backup.repository,
        checkpoint_seconds=checkpoint_seconds,
        spare_mb=settings.MIN_FREE_DISK_MB,
    )


def _record_backup(run: Run[TakeState], result: BackupResult) -> None:
    operation, state = run.operation, run.state
    backup: Backup = operation.backups.get(state=BackupState.TAKING)
    facts = to_builtins(result)
    checked = facts.pop("checked", "")
    for name, value in (facts | {"consistent_at": datetime.fromisoformat(result.consistent_at)}).items():
        setattr(backup, name, value)
    backup.state = BackupState.GOOD
    if backup.occasion == Occasion.BEFORE_DELETE:
        backup.kept_until = timezone.now() + timedelta(days=settings.LAST_BACKUP_DAYS)
    if state.old_files:
        backup.consistent_at = state.old_files.stopped_at
        backup.kept_until = timezone.now() + timedelta(days=SWITCH_BACKUP_DAYS)
    key.ensure()
    descriptions.write(backup)
    added = megabytes(backup.stored_bytes)
    with run.fenced():
        policies.lock_policy(operation.database)
        backup.save()
        policies.replan(operation.database)
        run.lease.row.update(result={"backup": str(backup.pk)})
        run.end(f"The data as of {backup}. It added {added} to the store. {checked}".strip())
        state.checked = checked
        record_event(
            operation,
            "backup.taken",
            f"Backed up {operation.database} as of {backup}.",
            backup=str(backup.pk),
        )


@step("backup_tidy", on=_source_queue, deadline=lambda run: 20, overdue=_conclude)
def tidy(run: Run[TakeState]) -> Outcome:
    """Removes the job and reverts its temporary settings. After the deadline, a periodic task retries."""
    jobs.clear(run.operation.pk)
    if run.operation.on_sandbox:
        return _conclude(run)  # A loan would be that of the shared deployment's own backup.
    try:
        loans.release_write_lock(run.operation.deployment)
        loans.release_checkpoints(run.operation.deployment)
        if run.operation.deployment.is_sharded:
            loans.release(run.operation.deployment)
    except (PyMongoError, loans.NotReleased):
        if run.operation.deployment.is_sharded:
            return Wait("the cluster has yet to take its own settings back", 0.5)
        return Wait(f"{run.state.address} has yet to resume its checkpoints", 0.5)
    return _conclude(run)
