"""Connections with a customer's rights, for everything that a page does inside a database."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils.crypto import salted_hmac
from pymongo.database import Database as MongoDatabase
from pymongo.errors import ConnectionFailure, OperationFailure

from controlplane.refusals import Conflict
from provisioning.drivers import customers
from provisioning.drivers.connections import TIMEOUT_SECONDS, Document, Endpoint, command, connected
from provisioning.models import Database, DeploymentState
from provisioning.rules.observation import MemberRole
from provisioning.workflows import members

LOGIN_REFUSED = 18


@contextmanager
def as_customer(
    database: Database, *, writes: bool = False, member: str = "", timeout: float = TIMEOUT_SECONDS
) -> Iterator[MongoDatabase[Document]]:
    """On the primary, or on the member with that address. Without `writes`, the server refuses any."""
    require_reachable(database)
    with connected(_logged_in(database, writes, member), timeout) as client:
        yield client[database.namespace]


def require_reachable(database: Database) -> None:
    deployment = database.deployment
    if not deployment.managed:
        raise Conflict("not_managed", "This database is only watched, so Changeover does not look inside it.")
    if deployment.state != DeploymentState.READY:
        state = deployment.get_state_display().lower()
        raise Conflict("not_ready", f"The database cannot be reached now (state: {state}).")


def primary_of(database: Database) -> str:
    """The member that the last sample names is asked first, so one that hangs seldom costs time."""
    deployment = database.deployment
    leading = (MemberRole.PRIMARY, MemberRole.STANDALONE)
    for member in sorted(deployment.members.all(), key=lambda member: member.role not in leading):
        try:
            if command(members.endpoint(deployment, member.address), {"hello": 1}, 2)["isWritablePrimary"]:
                return member.address
        except ConnectionFailure:
            continue
    raise Conflict("no_primary", "The database has no primary that answers. Try again in a few seconds.")


def _logged_in(database: Database, writes: bool, member: str) -> Endpoint:
    """Pages have two users of their own, made on first use, so that no customer's password is needed."""
    deployment, username = database.deployment, f"changeover-{'writer' if writes else 'reader'}"
    password = salted_hmac(username, str(database.pk), secret=deployment.key, algorithm="sha256").hexdigest()
    login = {"username": username, "password": password, "authSource": database.namespace}
    endpoint = Endpoint(member or primary_of(database), (*login.items(), ("authMechanism", "SCRAM-SHA-256")))
    try:
        command(endpoint, {"ping": 1})
    except OperationFailure as error:
        if error.code != LOGIN_REFUSED:
            raise
        primary = members.endpoint(deployment, primary_of(database))
        customers.create_user(primary, database.namespace, username, password, writes)
    return endpoint
