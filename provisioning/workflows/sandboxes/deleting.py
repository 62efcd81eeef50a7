"""Deleting a sandbox drops its users and its data, and leaves the shared server as it is."""

from django.conf import settings

from provisioning.drivers import sandboxes
from provisioning.engine.outcomes import Next, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import DeploymentState, Occasion, OperationState
from provisioning.models.operations import CREATES
from provisioning.workflows import delete, hosts, jobs
from provisioning.workflows.backups import taking
from provisioning.workflows.sandboxes.server import server_of


@step(delete.stuck)
def sandbox_last_backup(run: Run) -> Outcome:
    database = run.operation.database
    has_served = database.operations.filter(kind__in=CREATES, state=OperationState.SUCCEEDED).exists()
    has_one = database.backups.good().filter(occasion=Occasion.BEFORE_DELETE).exists()
    if has_one or not (has_served and settings.LAST_BACKUP_DAYS):
        return Next("sandbox_drop")
    server = server_of(run.operation.deployment)
    # First, so that the backup has every write.
    run.begin("stop", "Remove its users")
    sandboxes.shut_out(server, database.namespace)
    if sandboxes.is_empty(server, database.namespace):
        return Next("sandbox_drop")
    return taking.begin(run, Occasion.BEFORE_DELETE, "sandbox_drop", "delete_unbacked")


@step(delete.stuck)
def sandbox_drop(run: Run) -> Outcome:
    operation, deployment = run.operation, run.operation.deployment
    deployment.refresh_from_db()
    # A server that never got ready holds nothing of it.
    if deployment.state == DeploymentState.READY:
        if operation.queue != (queue := hosts.first_queue(deployment)):
            return Next("sandbox_drop", queue)
        run.begin("remove", "Remove its users and its data")
        # A copy's job would go on writing into it.
        jobs.clear_leftovers()
        sandboxes.drop(server_of(deployment), operation.database.namespace)
    return delete.forget(run)
