"""The connection string of a database's user."""

from urllib.parse import quote, urlencode

from provisioning.domain import discovery
from provisioning.models import Database, DatabaseUser
from provisioning.runtime import certificates, readiness


def connection_uri(database: Database, user: DatabaseUser | None = None, ca_file: bool = True) -> str:
    """Returns the connection string with its password, so not for viewers. `ca_file` adds tlsCAFile."""
    deployment = database.deployment
    readiness.require_managed(deployment, "its owner has its connection string")
    readiness.require_ready(database, "The database has no connection string now")
    user = user or database.users.all()[0]
    hosts = ",".join(member.address for member in deployment.seeds)
    query = {"authSource": database.namespace}
    if deployment.replica_set:
        query |= {"replicaSet": deployment.replica_set, "retryWrites": "true"}
    elif deployment.is_sharded:
        query |= {"retryWrites": "true"}
    query |= {"w": "majority"} | discovery.URI_OPTION | certificates.uri_options(deployment, ca_file)
    login = f"{quote(user.username, safe='')}:{quote(user.password, safe='')}"
    return f"mongodb://{login}@{hosts}/{database.namespace}?{urlencode(query)}"
