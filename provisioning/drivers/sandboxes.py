"""One sandbox inside a shared server: its roles, its size and its removal."""

import time

from provisioning.drivers import customers
from provisioning.drivers.connections import Document, Endpoint, connected
from provisioning.rules.sandboxes import counted_bytes

TIMEOUT_SECONDS = 20
DROP_SECONDS = 120


def _writer(namespace: str, may_grow: bool) -> Document:
    """Never `enableProfiler`: with it comes `slowms`, which is one setting for the whole process."""
    actions = ["collMod"] if may_grow else ["remove", "dropCollection", "dropIndex"]
    return {
        "privileges": customers.privileges(namespace, ["indexStats", *actions]),
        "roles": ["readWrite" if may_grow else "read"],
    }


def create_roles(server: Endpoint, namespace: str) -> None:
    """Before its first user: `customers.create_user` leaves a role that exists as it is."""
    customers.create(server, namespace, {"createRole": customers.WRITER} | _writer(namespace, True))


def allow_growth(server: Endpoint, namespace: str, may_grow: bool) -> None:
    """Every writing user has this one role, and a change of it reaches the connections that are open."""
    wanted = _writer(namespace, may_grow)
    with connected(server, TIMEOUT_SECONDS) as client:
        database = client[namespace]
        roles = database.command("rolesInfo", customers.WRITER)["roles"]
        # An update has the server look up every user again, the neighbours' too.
        if roles and [inherited["role"] for inherited in roles[0]["roles"]] != wanted["roles"]:
            database.command({"updateRole": customers.WRITER} | wanted | {"writeConcern": {"w": "majority"}})


def stored_bytes(server: Endpoint, namespace: str) -> int:
    with connected(server, TIMEOUT_SECONDS) as client:
        return counted_bytes(client[namespace].command("dbStats"))


def is_empty(server: Endpoint, namespace: str) -> bool:
    with connected(server, TIMEOUT_SECONDS) as client:
        return not set(client[namespace].list_collection_names()) - {"system.profile"}


def namespaces_in(server: Endpoint) -> set[str]:
    """Those with a role or with data."""
    with connected(server, TIMEOUT_SECONDS) as client:
        return {*client.admin["system.roles"].distinct("db"), *client.list_database_names()}


def intact_in(server: Endpoint) -> set[str]:
    """Those with the role from `create_roles`.

    On a server that has lost its disk, a visit to the console or a new password also makes a role, and the
    profiler a collection. That role is a dedicated database's, with `enableProfiler`.
    """
    narrow = {"role": customers.WRITER, "privileges.actions": {"$ne": "enableProfiler"}}
    with connected(server, TIMEOUT_SECONDS) as client:
        return set(client.admin["system.roles"].distinct("db", narrow))


def shut_out(server: Endpoint, namespace: str) -> None:
    """Drops its users, and ends what they were running, which could write after its data is dropped."""
    running: list[Document] = [
        {"$currentOp": {"allUsers": True}},
        {"$match": {"effectiveUsers.db": namespace, "opid": {"$exists": True}}},
    ]
    with connected(server, TIMEOUT_SECONDS) as client:
        client[namespace].command("dropAllUsersFromDatabase")
        while operations := list(client.admin.aggregate(running)):
            for operation in operations:
                client.admin.command("killOp", op=operation["opid"])
            time.sleep(0.05)


def drop(server: Endpoint, namespace: str) -> None:
    shut_out(server, namespace)
    with connected(server, DROP_SECONDS) as client:
        database = client[namespace]
        # The level outlives the database, and the profiler would make it anew.
        database.command("profile", 0)
        database.command("dropDatabase")
        database.command("dropAllRolesFromDatabase", writeConcern={"w": "majority"})
