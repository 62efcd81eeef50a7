"""Pausing and resuming a database. The caller has checked the user's role."""

from django.db import transaction

from controlplane.refusals import Conflict
from provisioning.engine.workflows import Params
from provisioning.models import BackupPolicy, Database, DeploymentState, Operation, OperationKind
from provisioning.pausing.workflows import PAUSE, RESUME, PauseParams
from provisioning.runtime import hosts, operations, readiness
from provisioning.runtime.operations import Requester


@transaction.atomic
def pause(by: Requester, database: Database, backup: bool | None = None) -> Operation:
    """Starts a pause, or returns the one under way. By default it backs up if backups are scheduled."""
    _require_pausable(database)
    readiness.lock_database(database)
    if not by.dry_run and (same := _under_way(database, OperationKind.PAUSE)):
        return same
    if database.state == DeploymentState.PAUSED:
        raise Conflict("already_paused", f"{database} is already paused.")
    readiness.require_ready(database, "The database cannot be paused now")
    ahead = Operation.objects.unfinished().on_members().holding(database.deployment_id)
    if other := ahead.exclude(kind__in=(OperationKind.BACKUP, OperationKind.PAUSE)).first():
        raise Conflict("operation_in_progress", f"“{other}” has not ended. Wait for it, or cancel it.")
    migrations = Operation.objects.unfinished().filter(kind=OperationKind.MIGRATE)
    if reader := migrations.filter(params__source=str(database.pk)).first():
        raise Conflict(
            "operation_in_progress", f"“{reader}” is copying from this database. Cut over, or cancel that."
        )
    if silent := next((host for host in hosts.hosts_of(database.deployment) if host.is_away), None):
        raise Conflict("host_silent", f"Not every member can be stopped: {hosts.why_unreachable(silent)}.")
    if backup is None:
        backup = BackupPolicy.objects.filter(pk=database.pk, every_hours__gt=0).exists()
    return operations.enqueue(by, PAUSE, database, f"Pause {database}", PauseParams(backup))


@transaction.atomic
def resume(by: Requester, database: Database) -> Operation:
    """Starts a resume, or returns the one under way."""
    readiness.lock_database(database)
    if not by.dry_run and (same := _under_way(database, OperationKind.RESUME)):
        return same
    if stopping := _under_way(database, OperationKind.PAUSE):
        raise Conflict("not_ready", f"“{stopping}” has not ended. Wait for it.")
    if database.state != DeploymentState.PAUSED:
        raise Conflict("not_paused", f"{database} is not paused (state: {database.state.label.lower()}).")
    operation = operations.enqueue(by, RESUME, database, f"Resume {database}", Params())
    database.deployment.state = DeploymentState.RESUMING
    database.deployment.save(update_fields=["state"])
    return operation


def _under_way(database: Database, kind: OperationKind) -> Operation | None:
    return database.operations.unfinished().filter(kind=kind).first()


def _require_pausable(database: Database) -> None:
    readiness.require_managed(database.deployment)
    if database.deployment.is_shared:
        raise Conflict(
            "shared_deployment",
            "Sandboxes share their servers, so neither a sandbox nor a shared deployment can be paused.",
        )
    if database.is_add_on:
        raise Conflict("heroku_add_on", "Heroku bills this database for as long as the add-on exists.")
