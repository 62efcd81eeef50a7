"""Copy-in and live migration: once an empty database is running, a job fills it."""

from msgspec import structs

from provisioning.databases import workflows as create
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, same_host, step
from provisioning.engine.workflows import Cancel, Workflow
from provisioning.imports import following, migrate
from provisioning.imports.jobs.types import IMPORT, ImportArgs
from provisioning.imports.params import ImportParams, MigrateParams
from provisioning.models import Database, Operation, OperationKind
from provisioning.runtime import hosts, jobs, quotes


@step("copy_in_load", on=hosts.first_host, deadline=jobs.deadline)
def load(run: Run) -> Outcome:
    result = following.watch(run, IMPORT, lambda: _args(run.operation))
    if isinstance(result, Wait | Fail):
        return result
    run.end(result.checked)
    # Whether the source was written to belongs in the result, where nobody has to look for it.
    return Done(reason=result.checked)


def _args(operation: Operation) -> ImportArgs:
    params = ImportParams.of(operation)
    args = following.import_args(operation, following.origin(operation.secret, params.by_operator))
    return structs.replace(args, accepts_changes=params.accept_inconsistent)


@step("copy_in_ready", on=same_host)
def clear_job(run: Run) -> Outcome:
    """Removes the job's files, which hold the source's password."""
    jobs.clear(run.operation.pk)
    return Done()


def _plan(database: Database, params: ImportParams) -> list[Task]:
    empty = [*create.prepare(database), *create.start_empty(database)]
    return [*empty, Task(load), Task(clear_job), *create.finish(database)]


COPY_IN = create.creating(OperationKind.COPY_IN, ImportParams, _plan)
MIGRATE = Workflow(
    OperationKind.MIGRATE,
    MigrateParams,
    migrate.plan,
    cancel=Cancel.ALWAYS,
    creates=True,
    runs_on_clusters=True,
    quote=lambda database, params: quotes.of_create(database, params.source),
    if_stranded=create.fail_if_stranded,
)
