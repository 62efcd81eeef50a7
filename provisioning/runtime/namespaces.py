"""The MongoDB databases that a dedicated deployment holds besides its own."""

from controlplane.refusals import Conflict
from provisioning.domain import grants
from provisioning.models import Database


def require_several_allowed(database: Database, field: str) -> None:
    if database.deployment.is_shared:
        cause = "A sandbox is one MongoDB database on a shared server. Clone it to a dedicated plan for more."
        raise Conflict("shared_deployment", cause, field=field)


def choose(database: Database, typed: str) -> Database:
    """Returns the database with that MongoDB database chosen. It need not exist yet."""
    if not typed or typed == database.namespace:
        return database
    require_several_allowed(database, "db")
    return database.choosing(grants.checked_name(typed, "db"))
