"""Refusals for a database that is not ready, or that Changeover only watches."""

from controlplane.refusals import Conflict
from provisioning.models import (
    Database,
    Deployment,
    DeploymentState,
)


def database_of(deployment: Deployment) -> Database:
    require_changeable(deployment)
    database = deployment.database
    if database.is_scratch:
        raise Conflict("scratch_database", "This is a rehearsal's copy, which only the rehearsal changes.")
    return database


def require_changeable(deployment: Deployment) -> None:
    if not deployment.managed:
        raise Conflict("not_managed", "This deployment is only watched, so Changeover does not change it.")
    if deployment.state != DeploymentState.READY:
        state = deployment.get_state_display().lower()
        raise Conflict("not_ready", f"The database cannot be changed now (state: {state}).")


def lock_database(database: Database) -> None:
    """Until the transaction ends, its state stays as it is read here. A sandbox holds up no neighbour."""
    if database.is_sandbox:
        rows = Database.objects.select_for_update(no_key=True)
        database.refresh_from_db(fields=["sandbox_state", "deployment"], from_queryset=rows)
    else:
        database.deployment = Deployment.locked(database.deployment_id)
