"""The write gate: until a migration's cutover, every login of the customer's can only read."""

import logging

from django.db import transaction
from django.utils import timezone
from pymongo.errors import PyMongoError

from controlplane.accounts.events import record_event
from provisioning.backups import policies
from provisioning.domain import cluster
from provisioning.domain.limits import Restriction
from provisioning.drivers import role_guards, sharding
from provisioning.drivers.connections import connected
from provisioning.engine import dispatch
from provisioning.engine.memory import Memory
from provisioning.engine.outcomes import ANY_HOST, Done, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import BackupPolicy, Database, Deployment, OperationKind
from provisioning.runtime import members

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 20
# To give up would leave the database read-only for good. The alert for a stuck operation calls a person.
OPEN_DEADLINE_SECONDS = 365 * 86400


@step("migrate_hold_writes")
def hold_writes(run: Run) -> Outcome:
    """Closes the gate. It comes before the first user is made, so that none has written."""
    operation = run.operation
    run.begin("hold_writes", "Make the users read-only until the cutover")
    with run.fenced():
        Database.objects.filter(pk=operation.database_id).update(restriction=Restriction.MIGRATION)
        # A backup would wait behind this operation, and be reported as overdue.
        BackupPolicy.objects.filter(pk=operation.database_id).update(next_backup_at=None, backup_due_at=None)
    with connected(members.writable(operation.deployment), TIMEOUT_SECONDS) as client:
        role_guards.hold_writes(client)
    _tell_routers(operation.deployment)
    return Done()


@step("migrate_open_writes", deadline=lambda run: OPEN_DEADLINE_SECONDS)
def open_writes(run: Run) -> Outcome:
    """Opens the gate, for connections that are open too, and makes the first backup due."""
    operation = run.operation
    run.begin("open_writes", "Give the users write access")
    _open(operation.deployment)
    with run.fenced():
        _record_open(operation.database)
    return Done()


def finish_cutovers() -> None:
    """Opens the gate of each database that was cut over, but whose operation was aborted.

    After a restore of the control plane only MongoDB may know of the cutover. Without one, the gate
    stays shut, since the copy may be incomplete.
    """
    for database in Database.objects.ready().filter(restriction=Restriction.MIGRATION):
        migration = database.operations.filter(kind=OperationKind.MIGRATE).first()
        if not (migration and migration.is_finished):
            continue
        try:
            if not Memory.of(migration).is_ending and _is_shut(database.deployment):
                continue
            _open(database.deployment)
        except PyMongoError as error:
            logger.warning("The write gate of %s is not checked yet: %s", database.pk, type(error).__name__)
            continue
        with transaction.atomic():
            _record_open(database)
            message = f"{database} was cut over, though its migration shows as cancelled. It takes writes."
            record_event(database, "migration.cutover_found", message)


def _is_shut(deployment: Deployment) -> bool:
    with connected(members.writable(deployment), TIMEOUT_SECONDS) as client:
        return role_guards.holds_writes(client)


def _open(deployment: Deployment) -> None:
    with connected(members.writable(deployment), TIMEOUT_SECONDS) as client:
        role_guards.open_writes(client)
    _tell_routers(deployment)


def _record_open(database: Database) -> None:
    held = Database.objects.filter(pk=database.pk, restriction=Restriction.MIGRATION)
    held.update(restriction=Restriction.NONE, cut_over_at=timezone.now(), has_served=True)
    policies.replan(database)
    transaction.on_commit(lambda: dispatch.send("start_backups", ANY_HOST))


def _tell_routers(deployment: Deployment) -> None:
    routers = deployment.addresses(cluster.ROUTERS) if deployment.is_sharded else ()
    sharding.forget_cached_users([members.endpoint(deployment, address) for address in routers])
