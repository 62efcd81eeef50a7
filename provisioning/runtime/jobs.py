"""Starts and follows an operation's job, which outlives a killed worker. Call these on the job's host."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

from provisioning.domain import cluster
from provisioning.domain.observation import MemberRole
from provisioning.domain.text import sentence
from provisioning.drivers import trial
from provisioning.drivers.job_types import Args, DatabaseAccess, JobType, Progress, Result
from provisioning.drivers.jobs import Job
from provisioning.drivers.mongod import Mongod
from provisioning.engine.outcomes import DISK_FULL, Fail, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import long_deadline
from provisioning.models import Database, Operation
from provisioning.runtime import members

RECENT_SECONDS = 5
MAX_TRIES = 3
PREFIX, KEPT = "work-", "kept-"
ENDED = "the job's process was killed"
UUID_LENGTH = 36


@dataclass(frozen=True)
class RetryableError:
    cause: str
    # The failure's code, if the last try also ends with this error.
    code: str = ""


deadline = long_deadline


def job_of(operation_id: uuid.UUID, part: str = "") -> Job:
    """Returns an operation's job. It has one at a time, or one for each part of a cluster."""
    return Job(settings.HOME.jobs / "-".join(filter(None, (f"{PREFIX}{operation_id}", part))))


def kept_file(operation_id: uuid.UUID) -> Path:
    """Returns a file that outlasts each try of the operation's jobs, until the operation has ended."""
    return settings.HOME.jobs / f"{KEPT}{operation_id}"


def access_to(database: Database) -> DatabaseAccess:
    deployment, user = database.deployment, database.default_user
    access = members.access(deployment)
    # Of a cluster's routers only the first is used.
    seeds = sorted(deployment.seeds, key=lambda member: member.role != MemberRole.ROUTER)
    return DatabaseAccess(
        key=access.key,
        ca_file=access.ca_file,
        hosts=[member.address for member in seeds],
        shard_members=[
            member.address for member in deployment.members.all() if cluster.is_shard(member.part)
        ],
        replica_set=deployment.replica_set,
        namespace=database.namespace,
        customer=dict(access.user("", database.namespace, user.username, user.password).login),
    )


def follow(
    run: Run, job_type: JobType[Args, Result], args: Callable[[], Args], part: str = ""
) -> Result | Wait | Fail:
    """Starts the job, restarts it after a retryable error, and in the end returns its result.

    The result stays until `clear`, so call that in a later step, or once the result is stored.
    """
    ending = watch(run, job_type, args, part)
    if not isinstance(ending, RetryableError):
        return ending
    return try_again(run, ending, part) or Wait(f"trying again, because {ending.cause}", 1)


def watch(
    run: Run, job_type: JobType[Args, Result], args: Callable[[], Args], part: str = ""
) -> Result | Wait | Fail | RetryableError:
    """Follows the job, and leaves a retryable error to the caller."""
    job = job_of(run.operation.pk, part)
    if not job.has_args or job.args.get("module") != job_type.name:
        clear(run.operation.pk, part)
        # Only after the clearing, since the last try's own files may be what has filled it.
        if run.memory.task.tries and settings.HOME.is_disk_full:
            return Wait(DISK_FULL, 1)
        given = args()
        with run.fenced():
            run.memory.task.stages_shown = 0
        job.start(job_type.module, given, module=job_type.name)
    is_running = job.process
    progress: Progress[Result] = job.read_progress(Progress[job_type.result])  # type: ignore[name-defined]
    _show_stages(run, progress.stages, part)
    if not (ending := progress.ending):
        job.keepalive()
        if progress.share is not None:
            run.measure(progress.share)
        doing = progress.doing or (run.line.title[:1].lower() + run.line.title[1:] if run.line else "")
        if is_running:
            return Wait(doing or "the work is starting", 0.1, job.seconds_since_report < RECENT_SECONDS)
        return RetryableError(DISK_FULL if settings.HOME.is_disk_full else ENDED)
    if ending.result is not None:
        return ending.result
    if ending.code is not None:
        return Fail(ending.error, ending.code)
    return RetryableError(ending.error.rstrip("."), ending.suspicion)


def failed_position(run: Run, part: str = "") -> int | None:
    """Returns the oplog position at which the job's replay failed, if it did."""
    ending = job_of(run.operation.pk, part).read_progress(Progress[Any]).ending
    return ending.position if ending else None


def try_again(run: Run, error: RetryableError, part: str = "") -> Fail | None:
    """Counts a failed try and clears the job for the next. Returns a `Fail` after the last try."""
    run.end(sentence(error.cause), failed=True)
    tries = run.memory.task.tries
    tries[run.operation.step] = tries.get(run.operation.step, 0) + 1
    if tries[run.operation.step] >= MAX_TRIES:
        return Fail(f"The step failed {MAX_TRIES} times: {error.cause}.", error.code)
    clear(run.operation.pk, part)
    if settings.HOME.is_disk_full:
        tries[run.operation.step] -= 1  # Something other than the job has filled it.
    return None


def _show_stages(run: Run, stages: list[tuple[str, str]], part: str) -> None:
    for name, title in stages[run.memory.task.stages_shown :]:
        with run.fenced():
            run.begin(name, cluster.titled(title, part))
            run.memory.task.stages_shown += 1


def clear(operation_id: uuid.UUID, part: str = "") -> None:
    """Removes a part's job, or else all of the operation's, with their scratch servers."""
    name = job_of(operation_id, part).folder.name

    def names_in(folder: Path) -> list[str]:
        return [name, *(path.name for path in folder.glob(f"{name}-*") if not part)]

    found = [Job(settings.HOME.jobs / each) for each in names_in(settings.HOME.jobs)]
    for job in found:
        job.stop()
    for each in names_in(settings.HOME.members):
        with (scratch := Mongod(settings.HOME, each, members.member_user())).lock():
            trial.discard(scratch)
    # Last, since `clear_leftovers` looks for the job's folder.
    for job in found:
        job.discard()


def clear_leftovers() -> None:
    """Removes the jobs of operations that have ended."""
    ids = {
        uuid.UUID(path.name.removeprefix(prefix)[:UUID_LENGTH])
        for prefix in (PREFIX, KEPT)
        for path in settings.HOME.jobs.glob(f"{prefix}*")
    }
    if ids:
        wanted = Operation.objects.unfinished().filter(pk__in=ids).values_list("pk", flat=True)
        for operation_id in ids - set(wanted):
            clear(operation_id)
            kept_file(operation_id).unlink(missing_ok=True)
