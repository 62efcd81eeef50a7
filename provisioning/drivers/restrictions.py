"""Narrows and widens what a database's users may write. A role's change reaches open connections too."""

from pymongo.database import Database

from provisioning.domain.limits import Restriction, Usage
from provisioning.domain.sandboxes import counted_bytes
from provisioning.drivers import customers
from provisioning.drivers.connections import Client, Document

SHRINKING = ["remove", "dropCollection", "dropIndex"]
BUCKETS = "system.buckets."


def usage(client: Client, namespace: str) -> Usage:
    stats = client[namespace].command("dbStats")
    free_bytes = stats["fsTotalSize"] - stats["fsUsedSize"] if stats.get("fsTotalSize") else 2**60
    figures = stats["collections"], stats["indexes"], free_bytes, stats["storageSize"] + stats["indexSize"]
    return Usage(counted_bytes(stats), *map(int, figures))


def compact(client: Client, namespace: str) -> None:
    """Compact the collections while reads and writes go on. A timeout keeps what has been freed."""
    for name in client[namespace].list_collection_names(filter={"type": "collection"}):
        if not name.startswith("system.") or name.startswith(BUCKETS):
            client[namespace].command("compact", name)


def may_grow(client: Client, namespace: str) -> bool:
    """Return whether the database may grow.

    Only `apply` takes `collMod` away, and only to stop all growth.
    """
    roles = client[namespace].command("rolesInfo", customers.WRITER, showPrivileges=True)["roles"]
    return any("collMod" in each["actions"] for role in roles for each in role["privileges"])


def apply(client: Client, namespace: str, restriction: Restriction, is_sandbox: bool) -> bool:
    """Set the writers' roles to match the restriction, and return whether anything changed."""
    database, restoring = client[namespace], customers.restore_privileges(namespace)
    writer = customers.writer_role(namespace, is_sandbox)
    if restriction:
        actions, inserts = [*customers.tuning_actions(is_sandbox), *SHRINKING, "update"], []
        if restriction.stops_growth:
            actions, restoring = ["indexStats", *SHRINKING], []
        else:
            # An insert makes a collection that is missing, so it is allowed only on those that exist.
            names = database.list_collection_names()
            inserts = [_insert({"db": namespace, "collection": name}) for name in names if _is_own(name)]
            restoring = [
                _insert({"db": namespace, "system_buckets": name.removeprefix(BUCKETS)})
                for name in names
                if name.startswith(BUCKETS)
            ]
        writer = {"privileges": customers.privileges(namespace, actions) + inserts, "roles": ["read"]}
    tool = {"privileges": restoring, "roles": []}
    return _update(database, customers.WRITER, writer) | _update(
        client.admin, customers.restore_role(namespace), tool
    )


def _is_own(name: str) -> bool:
    return name == "system.js" or not name.startswith("system.")


def _insert(resource: Document) -> Document:
    return {"resource": resource, "actions": ["insert"]}


def _update(database: Database[Document], role: str, wanted: Document) -> bool:
    """Update a role only if it differs: an update has the server look up every user again, neighbours too."""
    found = database.command("rolesInfo", role, showPrivileges=True)["roles"]
    if not found or _grants(found[0]["privileges"]) == _grants(wanted["privileges"]):
        return False
    database.command({"updateRole": role} | wanted | customers.MAJORITY)
    return True


def _grants(privileges: list[Document]) -> set[tuple[frozenset[tuple[str, str]], str]]:
    return {
        (frozenset(each["resource"].items()), action) for each in privileges for action in each["actions"]
    }
