"""The create and delete workflows, whose steps differ for a sandbox, a cluster and any other database."""

from collections.abc import Callable, Sequence
from uuid import UUID

from django.conf import settings

from provisioning.databases import (
    adoption,
    create,
    create_sandbox,
    delete,
    delete_sandbox,
    failed_delete,
    final_backup,
    sample_data,
)
from provisioning.domain import cluster
from provisioning.engine.outcomes import Fail, Next, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, with_undo
from provisioning.engine.stranded import HOST_LOST
from provisioning.engine.workflows import Cancel, P, Params, Workflow
from provisioning.models import Database, Deployment, OperationKind, Topology
from provisioning.runtime import quotes


class CreateParams(Params):
    # The shared deployment whose lost sandboxes it takes over.
    recovers: UUID | None = None
    with_sample_data: bool = False


class DeleteParams(Params):
    backup: bool = True


def prepare(database: Database) -> list[Task]:
    """Plans the steps that come before a new database has any file or process."""
    return [Task(create_sandbox.await_server if database.is_sandbox else create.install)]


def start_empty(database: Database, *before_users: Task) -> list[Task]:
    """Plans the start of a new database, with its user and no data."""
    if database.is_sandbox:
        return [Task(create_sandbox.create_users)]
    return [*_form(database.deployment), *before_users, Task(create.create_users), Task(create.verify)]


def start_seeded(database: Database) -> list[Task]:
    """Plans the start of members whose folders hold restored files, which name their addresses."""
    tasks: list[Task] = [Task(create.start, create.StartState(keeps_addresses=True))]
    if database.deployment.topology == Topology.REPLICA_SET:
        tasks += [Task(create.await_sync), Task(create.initiate), Task(create.elect)]
    return [*tasks, Task(create.create_users), Task(create.verify)]


def _form(deployment: Deployment) -> list[Task]:
    if deployment.is_sharded:
        return [*(task for part in deployment.parts for task in form_part(part)), Task(create.join_shards)]
    if deployment.topology == Topology.STANDALONE:
        return [Task(create.start)]
    return [Task(create.start), Task(create.initiate), Task(create.elect)]


def form_part(part: str) -> list[Task]:
    """Plans the start of one part of a cluster."""
    steps = () if part == cluster.ROUTERS else (create.initiate, create.elect)
    formed = [Task(step, create.PartState(part)) for step in (*steps, create.finish_part)]
    return [Task(create.start, create.StartState(part)), *formed]


def finish(database: Database, recovers: UUID | None = None) -> list[Task]:
    if recovers:
        return [Task(adoption.adopt, adoption.AdoptState(recovers))]
    return [Task(create_sandbox.mark_ready if database.is_sandbox else create.mark_ready)]


def _or_abandon(database: Database, tasks: Sequence[Task]) -> list[Task]:
    return with_undo(tasks, Task(create_sandbox.abandon if database.is_sandbox else create.abandon))


def fail_if_stranded(run: Run, cause: str) -> Outcome:
    """Fails the present task, whose undo says what to do next."""
    if cause == HOST_LOST and not run.failure.has_succeeded:
        return Next(run.step)  # The undo carries on, on the hosts that are left.
    return Fail(cause)


def creating(
    kind: OperationKind,
    params: type[P],
    plan: Callable[[Database, P], Sequence[Task]],
    source: Callable[[P], UUID | None] = lambda params: None,
) -> Workflow[P]:
    """Declares a workflow that makes its database. `source` names the database that it copies, if any."""
    return Workflow(
        kind,
        params,
        lambda database, given: _or_abandon(database, plan(database, given)),
        cancel=Cancel.NEVER,
        creates=True,
        runs_on_clusters=True,
        quote=lambda database, given: quotes.of_create(database, source(given)),
        if_stranded=fail_if_stranded,
    )


def _create_plan(database: Database, params: CreateParams) -> list[Task]:
    fill = [Task(sample_data.load)] if params.with_sample_data else []
    return [*prepare(database), *start_empty(database), *fill, *finish(database, params.recovers)]


def _delete_plan(database: Database, params: DeleteParams) -> list[Task]:
    database.refresh_from_db(fields=["has_served", "has_final_backup"])
    tasks: list[Task] = []
    if params.backup and settings.LAST_BACKUP_DAYS and database.has_served and not database.has_final_backup:
        if database.is_sandbox:
            tasks = [Task(delete_sandbox.back_up)]
        elif database.deployment.is_sharded:
            tasks = [Task(final_backup.close_cluster), Task(final_backup.open_backup)]
        else:
            tasks = [
                Task(final_backup.choose_source),
                Task(final_backup.stop),
                Task(final_backup.back_up_files),
                Task(final_backup.open_backup),
            ]
    tasks.append(Task(delete_sandbox.drop if database.is_sandbox else delete.remove_members))
    return with_undo(tasks, Task(failed_delete.undo, failed_delete.state_before(database)))


def _if_delete_stranded(run: Run, cause: str) -> Outcome:
    run.leave_calls()
    return Fail(cause)


CREATE = creating(OperationKind.CREATE, CreateParams, _create_plan)
DELETE = Workflow(
    OperationKind.DELETE,
    DeleteParams,
    _delete_plan,
    cancel=Cancel.NEVER,
    runs_on_clusters=True,
    if_stranded=_if_delete_stranded,
)
