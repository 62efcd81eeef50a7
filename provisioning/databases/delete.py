"""The last step of a delete, the one operation that removes a database's data."""

from django.utils import timezone

from controlplane.times.moments import shown
from provisioning.backups import retention
from provisioning.drivers import trial
from provisioning.engine.outcomes import Done, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import (
    Database,
    Deployment,
    DeploymentState,
    Host,
    Occasion,
    SourceWatch,
)
from provisioning.runtime import host_checks, hosts, jobs, loans, processes
from provisioning.users import sync


def begin_removal(run: Run, title: str) -> None:
    """Marks the point after which a delete that fails is not undone."""
    with run.fenced():
        Database.objects.filter(pk=run.operation.database_id).update(is_removal_begun=True)
        run.begin("remove", title)


@step("delete_members")
def remove_members(run: Run) -> Outcome:
    deployment = run.operation.deployment

    def remove_all(host: Host) -> Outcome | None:
        begin_removal(run, "Stop the members and remove their data")
        loans.canary_job(deployment).discard()
        # A restore's job would go on writing into the members' folders.
        jobs.clear_leftovers()
        scratch = host_checks.scratch_of(deployment)
        with scratch.lock():
            trial.discard(scratch)
        for member in deployment.members.filter(host=host):
            if wait := processes.remove(run, member):
                return wait
        return None

    return hosts.on_each_host(run, remove_all) or forget(run)


def forget(run: Run) -> Outcome:
    deployment, database = run.operation.deployment, run.operation.database
    with run.fenced():
        if database.is_sandbox:
            database.sandbox_state = DeploymentState.DELETED
            database.save(update_fields=["sandbox_state"])
        else:
            deployment.loans.all().delete()
            deployment.members.all().delete()
            Deployment.objects.filter(pk=deployment.pk).update(state=DeploymentState.DELETED, key="")
        sync.discard_all(database)
        SourceWatch.objects.filter(database=database).delete()
        database.deleted_at = database.deleted_at or timezone.now()
        database.save(update_fields=["deleted_at"])
        if database.backups.exists():
            retention.set_expiry(database)
    last = database.backups.good().filter(occasion=Occasion.BEFORE_DELETE).first()
    return Done(
        reason=f"Its final backup is kept until {shown(last.kept_until)}." if last and last.kept_until else ""
    )
