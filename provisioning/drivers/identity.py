"""What applications know a deployment by, besides its addresses."""

from provisioning.drivers.connections import Endpoint, connected
from provisioning.drivers.oplog import RAW

# Running drivers send cluster times that were signed with the old keys. The target's own stay valid too.
KEYS = ("admin", "system.keys")
# `settings` holds the default write concern. Roles come before the users that name them.
REPLACED = (("admin", "system.roles"), ("admin", "system.users"), ("config", "settings"))
TIMEOUT_SECONDS = 60


def copy(source: Endpoint, primary: Endpoint) -> None:
    """Gives the primary's deployment the source's users, roles, keys and settings."""
    with connected(source, TIMEOUT_SECONDS) as reader, connected(primary, TIMEOUT_SECONDS) as writer:
        for db, name in (*REPLACED, KEYS):
            documents = list(reader[db].get_collection(name, RAW).find())
            same = {"_id": {"$in": [document["_id"] for document in documents]}}
            writer[db][name].delete_many(same if (db, name) == KEYS else {})
            if documents:
                writer[db][name].insert_many(documents)
