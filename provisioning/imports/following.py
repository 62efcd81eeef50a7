"""Follows a job that runs a follower. It may run for days, and loses nothing when it is started again."""

import time
from collections.abc import Callable, Sequence

from django.conf import settings

from provisioning.domain.text import sentence
from provisioning.drivers.job_types import Args, JobType, Result
from provisioning.engine.outcomes import Fail, Wait
from provisioning.engine.run import Run
from provisioning.imports.jobs.types import ImportArgs, Origin
from provisioning.models import Database, Operation
from provisioning.runtime import jobs

KILLS_PER_HOUR = 20


def watch(run: Run, job_type: JobType[Args, Result], args: Callable[[], Args]) -> Result | Wait | Fail:
    """Like `jobs.follow`, and stores the job's figures as the operation's progress."""
    ending = jobs.watch(run, job_type, args)
    if isinstance(ending, jobs.RetryableError):
        return _try_again(run, ending) or Wait(f"trying again, because {ending.cause}", 0.2)
    figures = jobs.job_of(run.operation.pk).progress.get("figures")
    if figures and figures != run.operation.progress:
        run.lease.row.update(progress=figures)
        run.operation.progress = figures
    return ending


def _try_again(run: Run, error: jobs.RetryableError) -> Fail | None:
    """Counts failures by the hour or the day, so that those of weeks do not add up."""
    is_killed, hour = error.cause == jobs.ENDED, int(time.time() // 3600)
    key, most = (f"kills {hour}", KILLS_PER_HOUR) if is_killed else (f"errors {hour // 24}", jobs.MAX_TRIES)
    run.end(sentence(error.cause), failed=True)
    tries = run.memory.task.tries
    tries[key] = tries.get(key, 0) + 1
    if tries[key] >= most:
        return Fail(f"The copy failed {most} times: {error.cause}.", error.code)
    jobs.clear(run.operation.pk)
    return None


def origin(uri: str, by_operator: bool, own: Database | None = None) -> Origin:
    if own:
        return Origin(own=jobs.access_to(own))
    return Origin(uri, by_operator, list(settings.COPY_ALLOWED_NETWORKS))


def import_args(
    operation: Operation, source: Origin, databases: Sequence[str] = (), has_all: bool = False
) -> ImportArgs:
    return ImportArgs(
        origin=source,
        target=jobs.access_to(operation.database),
        databases={name: name for name in databases},
        has_all=has_all,
        checkpoint=str(jobs.kept_file(operation.pk)),
        quota_bytes=operation.database.quota_bytes,
        min_free_mb=settings.MIN_FREE_DISK_MB,
    )
