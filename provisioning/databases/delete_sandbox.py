"""Deleting a sandbox drops its users and its data, and leaves the shared server as it is."""

from django.conf import settings

from provisioning.backups import take
from provisioning.databases import delete, failed_delete
from provisioning.drivers import sandboxes
from provisioning.drivers.connections import command
from provisioning.engine.outcomes import Next, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import DeploymentState, Occasion, OperationState
from provisioning.models.operations import CREATES
from provisioning.runtime import hosts, jobs
from provisioning.runtime.members import server_of


@step(failed_delete.give_up)
def sandbox_last_backup(run: Run) -> Outcome:
    database = run.operation.database
    has_served = database.operations.good_creates().exists()
    has_one = database.backups.good().filter(occasion=Occasion.BEFORE_DELETE).exists()
    if has_one or not (has_served and settings.LAST_BACKUP_DAYS):
        return Next("sandbox_drop")
    server = server_of(run.operation.deployment)
    # First, so that the backup has every write.
    run.begin("stop", "Close it to its users")
    sandboxes.shut_out(server, database.namespace, [user.username for user in database.users.all()])
    if sandboxes.is_empty(server, database.namespace):
        return Next("sandbox_drop")
    return take.begin(run, Occasion.BEFORE_DELETE, "sandbox_drop", "delete_unbacked")


@step(failed_delete.give_up)
def sandbox_drop(run: Run) -> Outcome:
    operation, deployment = run.operation, run.operation.deployment
    deployment.refresh_from_db()
    # A server that never got ready holds nothing of it.
    if deployment.state == DeploymentState.READY:
        # A delete that has never reached the server can still be undone.
        command(server_of(deployment), {"ping": 1})
        run.begin(failed_delete.REMOVING, "Remove its users and its data")
        if elsewhere := _stop_filling(run):
            return elsewhere
        sandboxes.drop(server_of(deployment), operation.database.namespace)
    return delete.forget(run)


def _stop_filling(run: Run) -> Next | None:
    """The job of a copy that this delete pre-empted would go on writing into it."""
    preempted = run.operation.database.operations.filter(kind__in=CREATES, state=OperationState.CANCELLED)
    if filling := preempted.filter(queue__in=hosts.served_queues()).first():
        if run.operation.queue != filling.queue:
            return Next("sandbox_drop", filling.queue)
        jobs.clear(filling.pk)
    return None
