"""Delete: the one operation that removes data."""

import signal

from django.utils import timezone

from provisioning.drivers import trial
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Database, Deployment, DeploymentState, Host
from provisioning.rules.wording import sentence
from provisioning.workflows import host_checks, hosts, loans, members


@step(lambda run, reason: Fail(f"{sentence(reason)} Delete the database again to go on."))
def delete_members(run: Run) -> Outcome:
    deployment = run.operation.deployment

    def remove_all(host: Host) -> Outcome | None:
        run.begin("remove", "Stop the members and remove their data")
        loans.canary_of(deployment).discard()
        scratch = host_checks.scratch_of(deployment)
        with scratch.lock():
            trial.discard(scratch)
        for member in deployment.members.filter(host=host):
            mongod = members.mongod_of(member)
            with mongod.lock():
                if process := mongod.process:
                    process.send(signal.SIGKILL)
                    if not process.ends_within(5):
                        return Wait(f"{member} has not stopped")
                mongod.remove()
        return None

    return hosts.on_each_host(run, remove_all) or _forget(run)


def _forget(run: Run) -> Outcome:
    deployment, database = run.operation.deployment, run.operation.database
    with run.fenced():
        deployment.loans.all().delete()
        deployment.members.all().delete()
        database.users.all().delete()
        Deployment.objects.filter(pk=deployment.pk).update(state=DeploymentState.DELETED, key="")
        Database.objects.live().filter(pk=database.pk).update(deleted_at=timezone.now())
    return Done()
