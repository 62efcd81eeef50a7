"""Users that a migration brought. Only their hashes are known, and no command takes those."""

import uuid
from collections.abc import Sequence

from bson import Binary
from pymongo import WriteConcern

from provisioning.domain.grants import Grant
from provisioning.domain.usernames import Account
from provisioning.drivers import customers, role_guards, roles
from provisioning.drivers.connections import Document, Endpoint, connected
from provisioning.drivers.role_guards import Guards

TIMEOUT_SECONDS = 20


def ensure(
    primary: Endpoint,
    namespace: str,
    username: str,
    account: Account,
    credentials: Document,
    grant: Grant,
    allowed: Sequence[str],
) -> None:
    """Makes the user that we call `username` exist, under this account and with these credentials."""
    needed = roles.roles_for(grant, namespace)
    customers.create_roles(primary, needed)
    key, mark = f"{account.auth_source}.{account.name}", {"broughtAs": f"{namespace}.{username}"}
    with connected(primary, TIMEOUT_SECONDS) as client:
        stored = client.admin.get_collection("system.users", write_concern=WriteConcern("majority"))
        earlier = stored.find_one({"_id": key, "customData": mark}) or {}
        if earlier.get("credentials") == credentials:
            return
        user = {
            "_id": key,
            # With the same id, the connections that are open stay logged in.
            "userId": earlier.get("userId") or Binary.from_uuid(uuid.uuid4()),
            "user": account.name,
            "db": account.auth_source,
            "credentials": credentials,
            "roles": [role.reference for role in needed],
            "customData": mark,
        } | ({"authenticationRestrictions": [{"clientSource": list(allowed)}]} if allowed else {})
        role_guards.rewrite(client, Guards(role_guards.holds_writes(client), True), [roles.ADMIN])
        # Whoever had our name for it, or the account, is gone from the rows.
        stored.delete_many(customers.known_as(namespace, username) | {"_id": {"$ne": key}})
        stored.replace_one({"_id": key}, user, upsert=True)
        # For an admin role that was made or widened meanwhile.
        role_guards.rewrite(client, Guards.of(client), [roles.ADMIN])
