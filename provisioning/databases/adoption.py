"""Ends a recovery: a new shared deployment, restored from a lost one's backup, takes over its sandboxes."""

from uuid import UUID

from pymongo.errors import PyMongoError

from controlplane.accounts.events import record_event
from provisioning.databases import create
from provisioning.domain.sandboxes import is_sandbox_namespace
from provisioning.domain.text import counted
from provisioning.drivers import expiry, sandboxes
from provisioning.engine import queue
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Backup, Database, Deployment, DeploymentState
from provisioning.runtime.members import leader, suspended_in
from provisioning.runtime.params import BackupSource
from provisioning.users import sync

DEADLINE_SECONDS = 1800


class AdoptState(State):
    recovers: UUID
    # The namespaces that were lost at every check so far.
    lost: list[str] | None = None


def lost_sandboxes(deployment: Deployment) -> list[Database]:
    """Lists the sandboxes that the server lacks, as on an empty disk, or all if it does not answer."""
    return _missing_sandboxes(deployment, _still_there(deployment))


def _still_there(deployment: Deployment) -> set[str] | None:
    try:
        return sandboxes.intact_in(leader(deployment)) if deployment.members.exists() else None
    except PyMongoError:
        return None


def _missing_sandboxes(deployment: Deployment, present: set[str] | None) -> list[Database]:
    held = deployment.databases.sandboxes().prefetch_related("users")
    if present is None:
        return list(held)
    return [s for s in held.filter(sandbox_state=DeploymentState.READY) if s.namespace not in present]


@step("shared_adopt", deadline=lambda run: DEADLINE_SECONDS)
def adopt(run: Run[AdoptState]) -> Outcome:
    replacement, old = run.operation.deployment, Deployment.objects.get(pk=run.state.recovers)
    if not replacement.databases.sandboxes().exists():
        run.begin("adopt", "Recreate the sandboxes' users, and move the sandboxes to the new server")
        if not (lost := _lost_throughout(run, old, _still_there(old))):
            return Fail("No sandbox is lost any more, so none was moved")
        _prepare_sandboxes(replacement, lost)
        # Asked again: a server that is back has newer data than any backup.
        present = _still_there(old)
        if set(_lost_throughout(run, old, present)) != set(lost):
            return Wait("some sandboxes are no longer lost", 0)
        if wait := create.open_deployment(run):
            return wait
        _move(run, old, lost, is_dead=present is None)
    moved = counted(replacement.databases.sandboxes().count(), "sandbox", "sandboxes")
    return Done(reason=f"The new server took over {moved}. Delete {old.database} once it holds no sandboxes.")


def _lost_throughout(run: Run[AdoptState], old: Deployment, present: set[str] | None) -> list[Database]:
    """Lists the sandboxes lost at every check. Any other was dropped from the new server, so is empty."""
    lost = _missing_sandboxes(old, present)
    if run.state.lost is not None:
        lost = [sandbox for sandbox in lost if sandbox.namespace in run.state.lost]
    with run.fenced():
        run.state.lost = [sandbox.namespace for sandbox in lost]
    return lost


def _prepare_sandboxes(replacement: Deployment, lost: list[Database]) -> None:
    server = leader(replacement)
    # Those that were deleted since the backup must not come back with it.
    for namespace in sandboxes.namespaces_in(server) - {sandbox.namespace for sandbox in lost}:
        if is_sandbox_namespace(namespace):
            sandboxes.drop(server, namespace)
    for sandbox in lost:
        if sandbox.state == DeploymentState.READY:
            sandboxes.create_roles(server, sandbox.namespace)
            create.add_users(server, sandbox)
            sync.restrict_all(server, sandbox)
            if not sandbox.any_expiry_paused_at:  # It may have been resumed since the backup.
                expiry.reinstate(server, sandbox.namespace, suspended_in(sandbox))


def _move(run: Run, old: Deployment, lost: list[Database], is_dead: bool) -> None:
    backup_id = BackupSource.of(run.operation).backup
    backup = Backup.objects.filter(pk=backup_id).first() if backup_id else None
    with run.fenced():
        held = old.databases.sandboxes().select_for_update(no_key=True)
        for sandbox in held.filter(pk__in=[sandbox.pk for sandbox in lost]):
            _move_one(sandbox, run.operation.deployment, backup)
        if is_dead and not old.databases.sandboxes().exists():
            old.members.update(should_run=False)


def _move_one(sandbox: Database, replacement: Deployment, backup: Backup | None) -> None:
    for operation in sandbox.operations.unfinished().select_for_update(no_key=True):
        queue.abort(operation, "The sandbox's server was lost. Try again.")
    if sandbox.sandbox_state == DeploymentState.CREATING:
        sandbox.sandbox_state = DeploymentState.FAILED
    sandbox.deployment = replacement
    sandbox.save(update_fields=["deployment", "sandbox_state"])
    is_in_backup = backup and backup.consistent_at and backup.consistent_at > sandbox.created_at
    data = f"with its data as of {backup}" if is_in_backup else "without its data"
    message = f"The server of {sandbox} was lost. The sandbox is on another server now, {data}."
    record_event(sandbox, "sandbox.recovered", f"{message} Its connection string has changed.")
