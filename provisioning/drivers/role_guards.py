"""What a deployment withholds from its customers' roles, whoever writes them.

Both facts are kept in MongoDB, beside the roles. So they replicate and roll back with them, and a job or a
page that knows nothing of a migration cannot make a role that is too wide.
"""

from collections.abc import Collection
from dataclasses import dataclass

from pymongo import UpdateOne, WriteConcern
from pymongo.collection import Collection as MongoCollection

from provisioning.drivers import roles
from provisioning.drivers.connections import Client, Document
from provisioning.drivers.roles import Role

# A role that nobody has. While it exists, the others only read.
GATE = "changeover_write_gate"
# The field of a user that came from a migration's source. It holds the namespace and our name for the user.
BROUGHT_AS = "customData.broughtAs"


@dataclass(frozen=True)
class Guards:
    holds_writes: bool
    # A person may have chosen a password, which could then be guessed from its hash.
    hides_hashes: bool

    @classmethod
    def of(cls, client: Client) -> "Guards":
        brought = client.admin["system.users"].find_one({BROUGHT_AS: {"$exists": True}}, {"_id": 1})
        return cls(holds_writes(client), brought is not None)

    def narrow(self, role: Role) -> Role:
        role = roles.without_hashes(role) if self.hides_hashes else role
        return roles.read_only(role) if self.holds_writes else role


def holds_writes(client: Client) -> bool:
    return client.admin["system.roles"].find_one({"_id": f"admin.{GATE}"}) is not None


def hold_writes(client: Client) -> None:
    marker = {"role": GATE, "db": "admin", "privileges": [], "roles": []}
    _stored_roles(client).replace_one({"_id": f"admin.{GATE}"}, marker, upsert=True)
    rewrite(client, Guards.of(client))


def open_writes(client: Client) -> None:
    # First, so that a role which the rewrite does not find is widened by whoever is making it.
    client.admin["system.roles"].delete_one({"_id": f"admin.{GATE}"})
    rewrite(client, Guards.of(client))


def rewrite(client: Client, guards: Guards, only: Collection[str] = ()) -> None:
    """Sets a dedicated deployment's roles, or those named, and waits for a majority.

    It is one write, where `updateRole` would wait for a majority for each of hundreds of roles.
    """
    stored = _stored_roles(client)
    updates = []
    for found in stored.find({"role": {"$in": list(only)}} if only else {}, {"role": 1, "db": 1}):
        if full := roles.dedicated(found["role"], found["db"]):
            role = guards.narrow(full)
            inherits = [{"role": name, "db": role.home} for name in role.inherits]
            change = {"$set": {"privileges": role.privileges, "roles": inherits}}
            updates.append(UpdateOne({"_id": found["_id"]}, change))
    if updates:
        stored.bulk_write(updates)


def _stored_roles(client: Client) -> MongoCollection[Document]:
    return client.admin.get_collection("system.roles", write_concern=WriteConcern("majority"))
