"""The steps that make a sandbox: a role and a user in a shared server."""

from provisioning.databases import create
from provisioning.drivers import sandboxes
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.runner import SHORT_WAIT_SECONDS
from provisioning.engine.steps import same_host, step
from provisioning.models import Database, DeploymentState, OperationKind
from provisioning.runtime import hosts, jobs
from provisioning.runtime.members import leader
from provisioning.users import sync


@step("sandbox_await", deadline=hosts.install_deadline)
def await_server(run: Run) -> Outcome:
    deployment = run.operation.deployment
    deployment.refresh_from_db()
    if deployment.state == DeploymentState.READY:
        return Done()
    if deployment.state != DeploymentState.CREATING:
        # The cause is the operators' to read: it can name their hosts and files.
        return Fail(
            f"No shared server could be started on MongoDB {deployment.version}. Operators can see why"
        )
    # Long enough to give up the thread, which the operation that it waits for may need.
    return Wait(f"a shared server is being started on MongoDB {deployment.version}", SHORT_WAIT_SECONDS + 0.1)


@step("sandbox_login")
def create_users(run: Run) -> Outcome:
    database, server = run.operation.database, leader(run.operation.deployment)
    run.begin("login", "Create the database's user")
    sandboxes.create_roles(server, database.namespace)
    create.add_users(server, database)
    run.end()
    return Done()


def _is_filled(run: Run) -> bool:
    return run.operation.kind != OperationKind.CREATE or "with_sample_data" in run.operation.params


@step("sandbox_ready")
def mark_ready(run: Run) -> Outcome:
    database, server = run.operation.database, leader(run.operation.deployment)
    if database.allow_list:
        sync.restrict_all(server, database)
    stored = sandboxes.stored_bytes(server, database.namespace) if _is_filled(run) else 0
    with run.fenced():
        Database.objects.filter(pk=database.pk).update(
            sandbox_state=DeploymentState.READY, has_served=True, stored_bytes=stored
        )
    return Done(reason=create.expiry_note(database))


@step("sandbox_abandon", on=same_host, overdue=create.failure)
def abandon(run: Run) -> Outcome:
    """Stops the sandbox's job and drops the partial copy, which would only fill the shared disk."""
    operation = run.operation
    with run.fenced():
        Database.objects.filter(pk=operation.database_id).update(sandbox_state=DeploymentState.FAILED)
    if _is_filled(run) and operation.steps.filter(name="login").exists():
        jobs.clear(operation.pk)
        sandboxes.drop(leader(operation.deployment), operation.database.namespace)
    return create.failure(run)
