"""The workflows that restore, clone and resume TTL expiry."""

from provisioning.backups.recovery import backup_of
from provisioning.databases import create as steps
from provisioning.databases import workflows as create
from provisioning.engine.outcomes import Call, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.engine.workflows import Cancel, Workflow
from provisioning.models import Backup, Database, OperationKind
from provisioning.restores import clusters, collection_steps, in_place, load, multi_host, resume_expiry, seed
from provisioning.restores.params import CollectionsParams, RestoreParams, ResumeExpiryParams
from provisioning.runtime import jobs


def restore_plan(
    database: Database, params: RestoreParams, backup: Backup, can_open_files: bool
) -> list[Task]:
    oplog = [Task(seed.await_oplog)] if params.at else []
    deployment = database.deployment
    if can_open_files and clusters.fits(deployment, backup):
        tasks = [*oplog, *clusters.seed_and_start(deployment, backup), Task(clusters.start_balancer)]
        tasks += [Task(steps.create_users), Task(steps.verify)]
    elif database.is_sandbox or deployment.is_sharded or backup.has_parts or not can_open_files:
        # The backup is opened on a scratch server, and copied over the network.
        tasks = [*oplog, Task(multi_host.check_location), Task(seed.install)]
        tasks += [*create.start_empty(database), Task(load.load)]
    else:
        # The backup's own files become the members'.
        tasks = [*oplog, Task(multi_host.choose_seeder), Task(seed.install), Task(seed.seed)]
        tasks += [Task(multi_host.install_everywhere), *create.start_seeded(database)]
    return [*create.prepare(database), *tasks, *create.finish(database, params.recovers)]


@step("restore_prepare", deadline=jobs.deadline)
def await_backup(run: Run) -> Outcome:
    """Waits for the backup to be taken, then plans the restore, whose steps depend on its version."""
    operation = run.operation
    if not isinstance(backup := backup_of(operation), Backup):
        return backup
    can_open_files = operation.kind == OperationKind.RESTORE or backup.version == operation.deployment.version
    return Call(restore_plan(operation.database, RestoreParams.of(operation), backup, can_open_files))


RESTORE, CLONE = (
    create.creating(kind, RestoreParams, lambda *_: [Task(await_backup)], source=lambda params: params.source)
    for kind in (OperationKind.RESTORE, OperationKind.CLONE)
)

RESTORE_IN_PLACE = Workflow(
    OperationKind.RESTORE_IN_PLACE,
    RestoreParams,
    in_place.plan,
    cancel=Cancel.ALWAYS,
    stops_members=True,
    cluster_refusal="restore_in_place",
    keeps_connection_string=True,
    if_stranded=in_place.if_stranded,
)

RESTORE_COLLECTIONS = Workflow(
    OperationKind.RESTORE_COLLECTIONS,
    CollectionsParams,
    collection_steps.plan,
    cancel=Cancel.ALWAYS,
    runs_on_clusters=True,
    keeps_connection_string=True,
)

RESUME_EXPIRY = Workflow(
    OperationKind.RESUME_EXPIRY,
    ResumeExpiryParams,
    lambda database, params: [Task(resume_expiry.resume)],
    runs_on_clusters=True,
    if_stranded=resume_expiry.pause_again,
)
