"""Resuming the expiry of documents, which a restore pauses. See drivers/expiry.py for how."""

from pymongo.errors import PyMongoError

from provisioning.databases import create
from provisioning.domain import cluster
from provisioning.domain.text import sentence
from provisioning.drivers import expiry
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait, overdue
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Database, Host
from provisioning.runtime import hosts, members
from provisioning.runtime.members import server_of, suspended_in


@step(create.give_up)
def expiry_lift(run: Run) -> Outcome:
    """For a new database without any TTL, where the pause would only keep a later one from working."""
    return _unpause(run) or Next("create_ready")


def pause_again(run: Run, cause: str) -> Fail:
    with run.fenced():
        Database.objects.filter(pk=run.operation.database_id).update(
            expiry_paused_at=run.operation.params["paused_at"]
        )
    return Fail(f"{sentence(cause)} Expiry may have resumed in part. Resume it again.")


@step(lambda run, reason: pause_again(run, overdue(reason)))
def expiry_resume(run: Run) -> Outcome:
    run.begin("resume", "Let TTL indexes delete expired documents again")
    database = run.operation.database
    if database.is_sandbox:
        expiry.reinstate(server_of(database.deployment), database.namespace, suspended_in(database))
    return _unpause(run) or Done()


def _unpause(run: Run) -> Outcome | None:
    """The row first, which a member reads when it starts. Then every member that runs is told."""
    deployment = run.operation.deployment
    with run.fenced():
        Database.objects.filter(pk=run.operation.database_id).update(expiry_paused_at=None)

    def tell_all(host: Host) -> Wait | None:
        for member in deployment.members.filter(host=host):
            # Under the lock, since a start that is under way may have read the row before it was changed.
            with (mongod := members.mongod_of(member)).lock():
                is_running = mongod.process is not None
            try:
                if is_running and member.part != cluster.ROUTERS:
                    expiry.switch_monitor(members.endpoint(deployment, member.address), True)
            except PyMongoError:
                return Wait(f"{member} does not answer", 0.5)
        return None

    return None if run.operation.on_sandbox else hosts.on_each_host(run, tell_all)
