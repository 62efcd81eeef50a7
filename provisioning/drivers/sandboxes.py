"""One sandbox inside a shared server: its roles, its size and its removal."""

import time
from collections.abc import Collection

from provisioning.domain.grants import Grant
from provisioning.drivers import customers, majority, restrictions, roles
from provisioning.drivers.connections import Endpoint, connected
from provisioning.drivers.current_op import current_ops

TIMEOUT_SECONDS = 20
DROP_SECONDS = 120


def create_roles(server: Endpoint, namespace: str) -> None:
    """Create a sandbox's roles.

    Do so before its first user: `customers.create_user` keeps an existing role.
    """
    customers.create_roles(server, roles.roles_for(Grant(), namespace, is_sandbox=True))


def stored_bytes(server: Endpoint, namespace: str) -> int:
    with connected(server, TIMEOUT_SECONDS) as client:
        return restrictions.usage(client, namespace).stored_bytes


def is_empty(server: Endpoint, namespace: str) -> bool:
    with connected(server, TIMEOUT_SECONDS) as client:
        return not set(client[namespace].list_collection_names()) - {"system.profile"}


def namespaces_in(server: Endpoint) -> set[str]:
    """Return the namespaces that have a role or data."""
    with connected(server, TIMEOUT_SECONDS) as client:
        return {*client.admin["system.roles"].distinct("db"), *client.list_database_names()}


def intact_in(server: Endpoint) -> set[str]:
    """Return the namespaces that have the role from `create_roles`.

    On a server that has lost its disk, a visit to the console makes a reader's role, and the profiler a
    collection. A WRITER role with `enableProfiler` is a dedicated database's, and no sign of a sandbox.
    """
    narrow = {"role": roles.WRITER, "privileges.actions": {"$ne": "enableProfiler"}}
    with connected(server, TIMEOUT_SECONDS) as client:
        return set(client.admin["system.roles"].distinct("db", narrow))


def revoke_access(server: Endpoint, namespace: str, suspended: Collection[str] = ()) -> None:
    """Drop a sandbox's users, or only suspend those named, and kill their operations, which could write."""
    running = {"effectiveUsers.db": namespace, "opid": {"$exists": True}}
    customers.suspend_users(server, namespace, suspended)
    with connected(server, TIMEOUT_SECONDS) as client:
        while operations := current_ops(client, running):
            for operation in operations:
                client.admin.command("killOp", op=operation["opid"])
            time.sleep(0.05)


def drop(server: Endpoint, namespace: str) -> None:
    # The roles go first: MongoDB then refuses to make a user with them, as a slow attempt may ask it to.
    _drop_roles(server, namespace)
    revoke_access(server, namespace)
    with connected(server, DROP_SECONDS) as client:
        database = client[namespace]
        # The level outlives the database, and the profiler would make it anew.
        database.command("profile", 0)
        majority.command(database, {"dropDatabase": 1})


def _drop_roles(server: Endpoint, namespace: str) -> None:
    with connected(server, TIMEOUT_SECONDS) as client:
        majority.command(client[namespace], {"dropAllRolesFromDatabase": 1})
        tools = [roles.dumper(namespace).name, roles.restorer(namespace).name]
        for role in client.admin.command("rolesInfo", tools)["roles"]:
            majority.command(client.admin, {"dropRole": role["role"]})
