"""Refusals for a database that is not ready, or that Changeover only watches."""

from controlplane.refusals import Conflict
from provisioning.models import Database, Deployment, DeploymentState, OperationKind


def require_managed(deployment: Deployment, consequence: str = "Changeover does not change it") -> None:
    if not deployment.managed:
        raise Conflict("not_managed", f"This database is only watched, so {consequence}.")


def require_ready(
    subject: Database | Deployment, refusal: str = "The database cannot be changed now"
) -> None:
    if (state := DeploymentState(subject.state)) != DeploymentState.READY:
        advice = " Resume it first." if state == DeploymentState.PAUSED else ""
        raise Conflict("not_ready", f"{refusal} (state: {state.label.lower()}).{advice}")


def require_no_pause_ahead(deployment: Deployment) -> None:
    """Refuses work that would find the members stopped. A database stays ready until a pause stops them."""
    if deployment.operations.unfinished().filter(kind=OperationKind.PAUSE).exists():
        raise Conflict("not_ready", "The database is being paused. Resume it afterwards.")


def require_changeable(deployment: Deployment) -> None:
    require_managed(deployment)
    require_ready(deployment)


def database_of(deployment: Deployment) -> Database:
    """Returns the database of a deployment that a request may change, or refuses."""
    require_changeable(deployment)
    database = deployment.database
    if database.is_scratch:
        raise Conflict("scratch_database", "This is a rehearsal's copy, which only the rehearsal changes.")
    return database


def lock_database(database: Database) -> None:
    """Reloads the database's state and locks it until the transaction ends. A sandbox locks only itself."""
    if database.is_sandbox:
        rows = Database.objects.select_for_update(no_key=True)
        database.refresh_from_db(fields=["sandbox_state", "deployment"], from_queryset=rows)
    else:
        database.deployment = Deployment.locked(database.deployment_id)


def lock_changeable(database: Database) -> None:
    lock_database(database)
    require_changeable(database.deployment)
    require_ready(database)
