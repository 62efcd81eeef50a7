"""Deleting a sandbox drops its users and its data, and leaves the shared server as it is."""

from provisioning.databases import delete, final_backup
from provisioning.drivers import sandboxes
from provisioning.engine.outcomes import Done, OnHost, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.engine.workflows import creating_kinds
from provisioning.models import DeploymentState, Occasion, OperationKind, OperationState
from provisioning.runtime import hosts, jobs
from provisioning.runtime.members import leader


@step("sandbox_last_backup")
def back_up(run: Run) -> Outcome:
    database = run.operation.database
    if database.backups.good().filter(occasion=Occasion.BEFORE_DELETE).exists():
        return Done()
    server = leader(run.operation.deployment)
    # First, so that the backup has every write.
    run.begin("stop", "Block the sandbox's users")
    sandboxes.revoke_access(server, database.namespace, [user.username for user in database.users.all()])
    return Done() if sandboxes.is_empty(server, database.namespace) else final_backup.take_backup()


@step("sandbox_drop")
def drop(run: Run) -> Outcome:
    operation, deployment = run.operation, run.operation.deployment
    deployment.refresh_from_db()
    # A server that never got ready holds nothing of it.
    if deployment.state == DeploymentState.READY:
        # A delete that has never reached the server can still be undone.
        server = leader(deployment)
        delete.begin_removal(run, "Remove the sandbox's users and data")
        if elsewhere := _stop_filling(run):
            return elsewhere
        sandboxes.drop(server, operation.database.namespace)
    return delete.forget(run)


def _stop_filling(run: Run) -> OnHost | None:
    """Stops the job of an import, clone or restore that this delete pre-empted. It would go on writing."""
    preempted = run.operation.database.operations.filter(
        kind__in=[*creating_kinds(), OperationKind.RESTORE_COLLECTIONS], state=OperationState.CANCELLED
    )
    if filling := preempted.filter(queue__in=hosts.served_queues()).order_by("finished_at").last():
        if run.operation.queue != filling.queue:
            return OnHost(filling.queue)
        jobs.clear(filling.pk)
    return None
