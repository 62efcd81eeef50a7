"""Takes a backup. Other workflows call these steps too, so none has to wait for a second one."""

from typing import Any

from pymongo.errors import PyMongoError

from provisioning.backups import descriptions, locations, parts, repositories, taking
from provisioning.backups.jobs import follow
from provisioning.backups.jobs.types import (
    BACKUP,
    FOLLOW,
    REPOSITORY_DAMAGED,
    SANDBOX_BACKUP,
    BackupResult,
    FollowResult,
)
from provisioning.backups.rules import source as rules
from provisioning.backups.taking import OldFiles, TakeState
from provisioning.domain import cluster
from provisioning.domain.text import sentence
from provisioning.drivers import sharding
from provisioning.engine.outcomes import Call, Done, Fail, Next, OnHost, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.models import (
    BackupState,
    Host,
    Member,
    Occasion,
    OperationState,
    Topology,
)
from provisioning.runtime import hosts, jobs, loans, members, signals


def tasks(occasion: Occasion, stopped: Member | None = None, old_files: OldFiles | None = None) -> list[Task]:
    """Plans a backup. With `stopped`, it is of the files of that member, which no process has open."""
    if stopped:
        return [Task(copy, TakeState(occasion, str(stopped.pk), old_files=old_files))]
    return [Task(choose, TakeState(occasion))]


def announce(run: Run[Any]) -> Wait | None:
    """Says that files are about to be copied, and waits if a receiver has something to erase first."""
    answers = signals.backup_begins.send_robust(None, database=run.operation.database)
    if any(isinstance(answer, Exception) for _, answer in answers):
        return Wait("data that must not be in the backup could not be erased yet", 1)
    reasons = [answer for _, answer in answers if answer and isinstance(answer, str)]
    return Wait(reasons[0], 0.3, is_progressing=True) if reasons else None


def _source_queue(run: Run[TakeState]) -> str:
    return Host(pk=taking.source_of(run).host_id).queue


def _abandon(run: Run[TakeState], reason: str) -> Outcome:
    run.end(failed=not run.operation.cancel_requested)
    run.state.failure = sentence(reason)
    with run.fenced():
        run.operation.backups.filter(state=BackupState.TAKING).update(state=BackupState.DISCARDED)
    return Next(tidy) if run.state.member and not run.state.part else _conclude(run)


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
    if deployment.is_sharded and not state.part:
        return _copy_parts(run)
    loans.release_write_lock(deployment)
    if not state.part and (wait := announce(run)):
        return wait
    seen = members.observe(deployment, part=state.part)
    if not (seen.primary and seen.primary.writable):
        return Wait(f"{state.part} has no primary" if state.part else "there is no primary", 0.5)
    earlier = run.operation.database.backups.filter(state=BackupState.GOOD, part=state.part)
    previous, away = (
        earlier.values_list("member", flat=True).first() or "",
        hosts.members_on_silent_hosts(deployment),
    )
    source = (
        rules.source_of(seen, [*away, *parts.off_common_host(deployment)], previous) if state.part else None
    )
    if not (source := source or rules.source_of(seen, away, previous)):
        return Wait(f"no member is healthy enough to back up: {seen.why_unsettled}", 0.5)
    state.member, state.address = str(deployment.members.get(address=source.address).pk), source.address
    state.primary = seen.primary.address if deployment.topology != Topology.STANDALONE else ""
    state.version = source.version
    return Next(copy)


def _copy_parts(run: Run[TakeState]) -> Outcome:
    """Backs up a cluster's parts side by side. The balancer goes on, since its moves are in the oplog too."""
    operation, deployment = run.operation, run.operation.deployment
    seen = members.observe(deployment)
    if not (seen.primary and (config := seen.parts[cluster.CONFIG].primary)):
        return Wait(seen.why_unsettled or "there is no primary", 0.5)
    # A shard that has not joined holds nothing, and may never have run.
    names = [cluster.CONFIG, *sharding.shards(members.endpoint(deployment, seen.primary.address))]
    facts = {"version": deployment.version, "is_replicated": True, "shard_keys": {}, "repository": ""}
    facts |= {"team_id": operation.team_id, "database": operation.database, "occasion": run.state.occasion}
    with run.fenced():
        operation.backups.update_or_create(state=BackupState.TAKING, part="", defaults=facts)
        run.state.member = str(deployment.members.get(address=config.address).pk)
    copies = [Task(choose, TakeState(run.state.occasion, part=name)) for name in names]
    return Call(copies, then=align, otherwise=part_failed, side_by_side=True)


@step("backup_copy", on=_source_queue, deadline=jobs.deadline, overdue=_abandon)
def copy(run: Run[TakeState]) -> Outcome:
    if run.operation.cancel_requested:
        return _abandon(run, "it was cancelled")
    if run.operation.backups.good().exists():
        return Next(tidy)  # A worker died just after it had stored the result.
    copied = run.operation.backups.filter(state=BackupState.TAKING).exclude(sha256="")
    if (part := run.state.part) and copied.filter(part=part).exists():
        return Done()
    if run.operation.deployment.is_sharded and not part:
        jobs.clear(run.operation.pk)  # An earlier release began to dump it.
        return Next(choose)
    job_type = SANDBOX_BACKUP if run.operation.on_sandbox else BACKUP
    ending = jobs.watch(run, job_type, lambda: taking.job_args(run), part)
    if isinstance(ending, Fail) and ending.code == REPOSITORY_DAMAGED:
        with run.fenced():
            repositories.close(taking.row_of(run))
        ending = jobs.RetryableError(ending.reason.rstrip("."))
    match ending:
        case Wait():
            return ending
        case Fail(reason, code):
            run.state.code = code
            return _abandon(run, reason)
        case jobs.RetryableError():
            if failure := jobs.try_again(run, ending, part):
                return _abandon(run, failure.reason)
            return Next(choose) if run.state.address else Wait("trying again", 1)
        case BackupResult() if part:
            with run.fenced():
                taking.filled(run, ending).save()
                run.end()
            return Done()
        case BackupResult():
            taking.record(run, taking.filled(run, ending), ending.checked or "")
    return Next(tidy)


@step("backup_part_failed")
def part_failed(run: Run[TakeState]) -> Outcome:
    run.state.code = run.memory.returned.code
    return _abandon(run, run.memory.returned.reason or "it was cancelled")


@step("backup_align", overdue=_abandon)
def align(run: Run[TakeState]) -> Outcome:
    """Chooses the cluster's time, and has each part store its oplog up to there."""
    run.begin("align", "Bring the shards and config servers to the same cluster time")
    deployment, whole = run.operation.deployment, taking.row_of(run)
    marks = parts.align(deployment, whole)
    with run.fenced():
        whole.save()
    sources = {part.part: deployment.members.get(address=part.member) for part in whole.parts}
    ends = [
        Task(finish_part, TakeState(run.state.occasion, str(member.pk), part=name, marks=marks[name]))
        for name, member in sources.items()
    ]
    return Call(ends, then=finish_cluster, otherwise=part_failed)


@step("backup_finish_part", on=_source_queue, deadline=jobs.deadline, overdue=_abandon)
def finish_part(run: Run[TakeState]) -> Outcome:
    if run.operation.cancel_requested:
        return _abandon(run, "it was cancelled")
    part, name = taking.row_of(run), taking.follower_of(run.state.part)
    if not part.oplog:
        deployment, position = run.operation.deployment, part.position or 0
        result = jobs.follow(run, FOLLOW, lambda: parts.follow_args(deployment, part, position), name)
        if isinstance(result, Fail):
            return _abandon(run, result.reason)
        if not isinstance(result, FollowResult):
            if (job := jobs.job_of(run.operation.pk, name)).has_args:
                follow.end_at(job, run.state.marks[1])
            return result
        part.oplog, part.position = result.slices, run.state.marks[0]
        part.stored_bytes += result.stored_bytes
        descriptions.write(part)
        with run.fenced():
            part.save()
    for each in (run.state.part, name):
        jobs.clear(run.operation.pk, each)
    return Done()


@step("backup_finish_cluster", overdue=_abandon)
def finish_cluster(run: Run[TakeState]) -> Outcome:
    if not run.operation.backups.good().exists():
        parts.sum_up(whole := taking.row_of(run))
        if run.operation.queue != (queue := locations.reading_queue(whole, run.operation.deployment)):
            return OnHost(queue)
        taking.record(run, whole)
    return Next(tidy)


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
            return Wait("the cluster's temporary backup settings have not been reset yet", 0.5)
        return Wait(f"{run.state.address} has yet to resume its checkpoints", 0.5)
    return _conclude(run)
