"""Starting a delete, which pre-empts whatever else its database is doing."""

from collections.abc import Callable

from django.db import transaction
from django.db.models import Q

from controlplane.refusals import Conflict
from provisioning.backups import policies
from provisioning.databases.workflows import DELETE, DeleteParams
from provisioning.engine import queue
from provisioning.engine.memory import Memory
from provisioning.models import Database, DeploymentState, Operation, OperationKind
from provisioning.models.operations import UNFINISHED
from provisioning.runtime import readiness

MAKING_SCRATCH = (OperationKind.RESTORE, OperationKind.CREATE)


def begin(database: Database, enqueue: Callable[[], Operation]) -> Operation:
    """Returns the delete that is under way, or else the one that `enqueue` stores. Needs a transaction."""
    readiness.lock_database(database)
    concerned = Q(database=database) | Q(second_deployment=database.deployment_id)
    unfinished = Operation.objects.unfinished().filter(
        Q(database=database) if database.is_sandbox else concerned
    )
    others = list(unfinished.select_for_update(no_key=True))
    for operation in others:
        if operation.kind == OperationKind.DELETE and not Memory.of(operation).is_undoing:
            return operation
        if (operation.kind == OperationKind.RESTORE_IN_PLACE or operation.is_by_copy) and Memory.of(
            operation
        ).is_ending:
            raise Conflict(
                "switching_over",
                f"“{operation}” is switching over. Delete the database once that has finished.",
            )
    # First, so that its plan sees the state to which a failure has to return.
    delete = enqueue()
    for operation in others:
        queue.abort(operation, "The database is being deleted.")
    _take_out_of_service(database)
    return delete


def _take_out_of_service(database: Database) -> None:
    if database.is_sandbox:
        database.sandbox_state = DeploymentState.DELETING
        database.save(update_fields=["sandbox_state"])
    else:
        database.deployment.state = DeploymentState.DELETING
        database.deployment.save(update_fields=["state"])
        database.deployment.members.update(should_run=False)
    policies.suspend(database)


def discard_scratch(database: Database, rehearsal: Operation) -> Operation:
    params = DeleteParams(backup=False)
    return begin(database, lambda: queue.add(DELETE, database, "Delete the copy", params, parent=rehearsal))


def discard_abandoned_scratch() -> None:
    """Deletes the copy of each operation that was ended before it could do so itself."""
    restores = Operation.objects.filter(
        kind__in=MAKING_SCRATCH, parent__isnull=False, database__is_scratch=True, database__deleted_at=None
    )
    for restore in restores.exclude(parent__state__in=UNFINISHED):
        assert restore.parent
        with transaction.atomic():
            discard_scratch(restore.database, restore.parent)
