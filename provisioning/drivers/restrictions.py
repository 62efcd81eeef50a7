"""Narrows and widens what a database's users may write. A role's change reaches open connections too."""

from dataclasses import replace

from provisioning.domain import grants
from provisioning.domain.limits import Restriction, Usage
from provisioning.domain.sandboxes import counted_bytes
from provisioning.drivers import majority, role_guards, roles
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
            client[namespace].command("compact", name, force=True)


def may_grow(client: Client, namespace: str) -> bool:
    """Return whether the database may grow.

    Only `apply` takes `collMod` away, and only to stop all growth.
    """
    found = client[namespace].command("rolesInfo", roles.WRITER, showPrivileges=True)["roles"]
    return any("collMod" in each["actions"] for role in found for each in role["privileges"])


def apply(client: Client, namespace: str, restriction: Restriction, is_sandbox: bool) -> bool:
    """Set the writers' roles to match the restriction, and return whether anything changed."""
    if not is_sandbox and role_guards.holds_writes(client):
        return False
    # In a dedicated deployment, every writer role is this customer's.
    writers = {"role": {"$in": [roles.WRITER, roles.PLAIN_WRITER]}}
    homes = [namespace] if is_sandbox else client.admin["system.roles"].distinct("db", writers)
    wanted = [
        role for home in homes for role in _roles(client, roles.scope_of(home), restriction, is_sandbox)
    ]
    return sum(_update(client, role) for role in wanted) > 0


def _roles(client: Client, scope: str, restriction: Restriction, is_sandbox: bool) -> list[roles.Role]:
    restorer = roles.restorer(scope)
    if not restriction:
        return [roles.writer(scope, is_sandbox), restorer, roles.plain(scope, writes=True)]
    if restriction.stops_growth:
        return [
            roles.narrowed_writer(scope, ["indexStats", *SHRINKING], []),
            replace(restorer, privileges=[]),
            roles.narrowed_plain_writer(scope, [roles.on(scope, SHRINKING)]),
        ]
    # An insert makes a collection that is missing, so it is allowed only on those that exist.
    covered = filter(grants.is_customers, client.list_database_names()) if scope == grants.ALL else [scope]
    present = [(db, name) for db in covered for name in client[db].list_collection_names()]
    inserts = [roles.on(db, ["insert"], name) for db, name in present if _is_own(name)]
    series = [(db, name.removeprefix(BUCKETS)) for db, name in present if name.startswith(BUCKETS)]
    return [
        roles.narrowed_writer(scope, [*roles.tuning_actions(is_sandbox), *SHRINKING, "update"], inserts),
        replace(restorer, privileges=[roles.on_buckets(db, "insert", name) for db, name in series]),
        roles.narrowed_plain_writer(scope, [roles.on(scope, [*SHRINKING, "update"]), *inserts]),
    ]


def _is_own(name: str) -> bool:
    return name == "system.js" or not name.startswith("system.")


def _update(client: Client, role: roles.Role) -> bool:
    """Update a role only if it differs: an update has the server look up every user again, neighbours too."""
    found = client[role.home].command("rolesInfo", role.name, showPrivileges=True)["roles"]
    if not found or _grants(found[0]["privileges"]) == _grants(role.privileges):
        return False
    majority.command(client[role.home], {"updateRole": role.name} | role.definition)
    return True


def _grants(privileges: list[Document]) -> set[tuple[frozenset[tuple[str, str]], str]]:
    return {
        (frozenset(each["resource"].items()), action) for each in privileges for action in each["actions"]
    }
