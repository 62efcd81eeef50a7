"""Resuming the expiry of documents, which a restore pauses. See drivers/expiry.py for how."""

from pymongo.errors import PyMongoError

from provisioning.domain import cluster
from provisioning.domain.text import sentence
from provisioning.drivers import expiry
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait, overdue
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Database, Host
from provisioning.restores.params import ResumeExpiryParams
from provisioning.runtime import hosts, members, processes
from provisioning.runtime.members import suspended_in, writable


@step("expiry_lift")
def lift(run: Run) -> Outcome:
    """Unpauses expiry in a new database with no TTL, where the pause would only block a later TTL index."""
    return _unpause(run) or Done()


def pause_again(run: Run, cause: str) -> Fail:
    with run.fenced():
        Database.objects.filter(pk=run.operation.database_id).update(
            expiry_paused_at=ResumeExpiryParams.of(run.operation).paused_at
        )
    return Fail(f"{sentence(cause)} Expiry may have resumed in part. Resume it again.")


@step("expiry_resume", overdue=lambda run, reason: pause_again(run, overdue(reason)))
def resume(run: Run) -> Outcome:
    run.begin("resume", "Let TTL indexes delete expired documents again")
    database = run.operation.database
    if database.is_sandbox or database.ttls_suspended_at:
        expiry.reinstate(writable(database.deployment), database.namespace, suspended_in(database))
        with run.fenced():
            Database.objects.filter(pk=database.pk).update(ttls_suspended_at=None)
    return (_unpause(run) if ResumeExpiryParams.of(run.operation).paused_at else None) or Done()


def _unpause(run: Run) -> Outcome | None:
    """Changes the row, which a member reads when it starts, and then tells every member that runs."""
    deployment = run.operation.deployment
    with run.fenced():
        Database.objects.filter(pk=run.operation.database_id).update(expiry_paused_at=None)

    def enable_ttl_monitors(host: Host) -> Wait | None:
        for member in deployment.members.filter(host=host):
            is_running = processes.is_running(member)
            try:
                if is_running and member.part != cluster.ROUTERS:
                    expiry.switch_monitor(members.endpoint(deployment, member.address), True)
            except PyMongoError:
                return Wait(f"{member} does not answer", 0.5)
        return None

    return None if run.operation.on_sandbox else hosts.on_each_host(run, enable_ttl_monitors)
