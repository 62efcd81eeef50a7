"""Delete: the one operation that removes a database's data."""

from django.db import transaction
from django.utils import timezone

from provisioning.backups import retention
from provisioning.databases import failed_delete
from provisioning.domain.moments import shown
from provisioning.drivers import trial
from provisioning.engine import queue
from provisioning.engine.outcomes import Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import (
    BackupPolicy,
    Database,
    Deployment,
    DeploymentState,
    Host,
    Member,
    Occasion,
    Operation,
    OperationKind,
)
from provisioning.models.operations import UNFINISHED
from provisioning.runtime import host_checks, hosts, jobs, loans, members
from provisioning.runtime.readiness import hold
from provisioning.users import sync


def preempt(database: Database) -> Operation | None:
    """Ends whatever else the database is doing, in a transaction. Returns a delete that is under way."""
    hold(database)
    deployment = database.deployment
    for operation in database.operations.unfinished().select_for_update(no_key=True):
        if operation.kind == OperationKind.DELETE and "undo" not in operation.memory:
            return operation
        queue.abort(operation, "The database is being deleted.")
    if database.is_sandbox:
        database.sandbox_state = DeploymentState.DELETING
        database.save(update_fields=["sandbox_state"])
    else:
        deployment.state = DeploymentState.DELETING
        deployment.save(update_fields=["state"])
        deployment.members.update(should_run=False)
    stopped = dict.fromkeys(("next_backup_at", "backup_due_at", "next_drill_at", "position", "captured_at"))
    BackupPolicy.objects.filter(pk=database.pk).update(**stopped)
    return None


def discard_scratch(database: Database, rehearsal: Operation) -> Operation:
    title = "Delete the copy"
    return preempt(database) or queue.add(
        database, OperationKind.DELETE, title, "delete_members", {}, parent=rehearsal
    )


def discard_abandoned_scratch() -> None:
    """Of a rehearsal that was ended before it could do so itself."""
    restores = Operation.objects.filter(
        kind=OperationKind.RESTORE, database__is_scratch=True, database__deleted_at=None
    )
    for restore in restores.exclude(parent__state__in=UNFINISHED):
        assert restore.parent
        with transaction.atomic():
            discard_scratch(restore.database, restore.parent)


def kill(member: Member) -> Wait | None:
    with members.mongod_of(member).lock():
        return members.kill(member)


@step(failed_delete.give_up)
def delete_members(run: Run) -> Outcome:
    deployment = run.operation.deployment

    def remove_all(host: Host) -> Outcome | None:
        run.begin(failed_delete.REMOVING, "Stop the members and remove their data")
        loans.canary_of(deployment).discard()
        # A restore's job would go on writing into the members' folders.
        jobs.clear_leftovers()
        scratch = host_checks.scratch_of(deployment)
        with scratch.lock():
            trial.discard(scratch)
        for member in deployment.members.filter(host=host):
            if wait := kill(member):
                return wait
            with (mongod := members.mongod_of(member)).lock():
                mongod.remove()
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
        database.deleted_at = database.deleted_at or timezone.now()
        database.save(update_fields=["deleted_at"])
        if database.backups.exists():
            retention.set_expiry(database)
    last = database.backups.good().filter(occasion=Occasion.BEFORE_DELETE).first()
    return Done(
        reason=f"Its last backup is kept until {shown(last.kept_until)}." if last and last.kept_until else ""
    )
