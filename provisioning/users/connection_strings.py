"""The connection string of a database's user."""

from urllib.parse import quote, urlencode

from provisioning.dns import publish
from provisioning.domain import discovery
from provisioning.models import Database, DatabaseUser
from provisioning.runtime import certificates, readiness


def connection_uri(database: Database, user: DatabaseUser | None = None, ca_file: bool = True) -> str:
    """Returns the connection string with its password, so not for viewers. `ca_file` adds tlsCAFile."""
    deployment = database.deployment
    readiness.require_managed(deployment, "its owner has its connection string")
    if not database.is_paused:
        readiness.require_ready(database, "The database has no connection string now")
    user = user or database.default_user
    hosts = ",".join(member.address for member in deployment.seeds)
    query = {"authSource": database.namespace}
    if deployment.replica_set:
        query |= {"replicaSet": deployment.replica_set, "retryWrites": "true"}
    elif deployment.is_sharded:
        query |= {"retryWrites": "true"}
    query |= {"w": "majority"} | discovery.URI_OPTION | certificates.uri_options(deployment, ca_file)
    return _uri("mongodb", user, hosts, database, query)


def srv_uri(database: Database, user: DatabaseUser | None = None) -> str | None:
    """Returns the string that outlasts every move, or None if it would not work. DNS holds the rest of it."""
    deployment = database.deployment
    if not (name := publish.published_name(database)):
        return None
    tls = certificates.uri_options(deployment, names_file=True)
    if tls and certificates.lacking_member_names(deployment):
        return None
    # Drivers turn TLS on for such a string unless it says otherwise.
    query = {"retryWrites": "true", "w": "majority"} | discovery.URI_OPTION | (tls or {"tls": "false"})
    return _uri("mongodb+srv", user or database.default_user, name, database, query)


def _uri(scheme: str, user: DatabaseUser, hosts: str, database: Database, query: dict[str, str]) -> str:
    login = f"{quote(user.username, safe='')}:{quote(user.password, safe='')}"
    return f"{scheme}://{login}@{hosts}/{database.namespace}?{urlencode(query)}"
