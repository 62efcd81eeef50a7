"""Import: once an empty database is running, a job fills it from a connection string."""

from django.conf import settings
from msgspec import structs

from provisioning.databases import workflows as create
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, same_host, step
from provisioning.engine.workflows import Params
from provisioning.imports.jobs.types import IMPORT, ImportArgs
from provisioning.models import Database, Operation, OperationKind
from provisioning.runtime import hosts, jobs


class ImportParams(Params):
    by_operator: bool


@step("copy_in_load", on=hosts.first_host, deadline=jobs.deadline)
def load(run: Run) -> Outcome:
    result = jobs.follow(run, IMPORT, lambda: _args(run.operation))
    if isinstance(result, Wait | Fail):
        return result
    run.end(result.checked)
    # Whether the source was written to belongs in the result, where nobody has to look for it.
    return Done(reason=result.checked)


def _args(operation: Operation) -> ImportArgs:
    return ImportArgs(
        **structs.asdict(jobs.access_to(operation.database)),
        uri=operation.secret,
        quota_bytes=operation.database.quota_bytes,
        by_operator=ImportParams.of(operation).by_operator,
        allowed=settings.COPY_ALLOWED_NETWORKS,
        min_free_mb=settings.MIN_FREE_DISK_MB,
    )


@step("copy_in_ready", on=same_host)
def clear_job(run: Run) -> Outcome:
    """Removes the job's files, which hold the source's password."""
    jobs.clear(run.operation.pk)
    return Done()


def _plan(database: Database, params: ImportParams) -> list[Task]:
    empty = [*create.prepare(database), *create.start_empty(database)]
    return [*empty, Task(load), Task(clear_job), *create.finish(database)]


COPY_IN = create.creating(OperationKind.COPY_IN, ImportParams, _plan)
