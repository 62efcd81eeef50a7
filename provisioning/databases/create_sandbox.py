"""A new sandbox: a role and a user in a shared server. Restores and copies then add their data."""

from provisioning.databases import create
from provisioning.drivers import sandboxes
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.runner import SHORT_WAIT_SECONDS
from provisioning.engine.steps import step
from provisioning.models import Database, DeploymentState, OperationKind
from provisioning.runtime import hosts, jobs
from provisioning.runtime.members import server_of

# The step that loads the data. It goes on to `create_ready`.
FILLING: dict[str, str] = {
    OperationKind.COPY_IN: "copy_in_install",
    OperationKind.CLONE: "restore_prepare",
    OperationKind.RESTORE: "restore_prepare",
}


@step(create.give_up, lambda run: hosts.INSTALL_DEADLINE_SECONDS)
def sandbox_await(run: Run) -> Outcome:
    deployment = run.operation.deployment
    deployment.refresh_from_db()
    if deployment.state == DeploymentState.READY:
        return Next("sandbox_login")
    if deployment.state != DeploymentState.CREATING:
        # The cause is the operators' to read: it can name their hosts and files.
        cause = f"No shared server could be started on MongoDB {deployment.version}. Operators can see why"
        return create.give_up(run, cause)
    # Long enough to give up the thread, which the operation that it waits for may need.
    return Wait(f"a shared server is being started on MongoDB {deployment.version}", SHORT_WAIT_SECONDS + 0.1)


@step(create.give_up)
def sandbox_login(run: Run) -> Outcome:
    database, server = run.operation.database, server_of(run.operation.deployment)
    run.begin("login", "Create the database's user")
    with run.fenced():
        run.memory["has_login"] = True
    sandboxes.create_roles(server, database.namespace)
    create.create_users(server, database)
    run.end()
    return Next(FILLING.get(run.operation.kind, "sandbox_ready"))


@step(create.give_up)
def sandbox_ready(run: Run) -> Outcome:
    database, measured = run.operation.database, {}
    if run.operation.kind in FILLING:
        measured["stored_bytes"] = sandboxes.stored_bytes(
            server_of(run.operation.deployment), database.namespace
        )
    with run.fenced():
        Database.objects.filter(pk=database.pk).update(sandbox_state=DeploymentState.READY, **measured)
    return Done(reason=run.memory.get("checked") or create.expiry_note(database))


@step(lambda run, reason: Fail(run.memory["failure"]))
def sandbox_abandon(run: Run) -> Outcome:
    """Part of a copy is of no use, and the disk is the neighbours' too."""
    operation = run.operation
    with run.fenced():
        Database.objects.filter(pk=operation.database_id).update(sandbox_state=DeploymentState.FAILED)
    if operation.kind in FILLING and run.memory.get("has_login"):
        jobs.clear(operation.pk)
        sandboxes.drop(server_of(operation.deployment), operation.database.namespace)
    return Fail(run.memory["failure"])
