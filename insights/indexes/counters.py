"""What one member says of its indexes."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from pymongo.database import Database as MongoDatabase
from pymongo.errors import OperationFailure

from insights.advice.rules.indexes import keys_of
from provisioning.domain import grants
from provisioning.domain.observation import MemberRole
from provisioning.drivers.connections import Client, Document
from provisioning.drivers.listings import ANY_DATE, NO_SUCH_COLLECTION, list_collections
from provisioning.models import Database, Member


@dataclass(frozen=True)
class Counter:
    collection: str
    spec: Document
    count: int
    since: datetime
    is_building: bool

    @property
    def key(self) -> tuple[str, str]:
        identity = ascii((self.spec["name"], keys_of(self.spec["key"])))
        return self.collection, hashlib.sha256(identity.encode()).hexdigest()


def namespaces_on(client: Client, database: Database) -> list[str]:
    """Lists the MongoDB databases on a member that belong to this one, its own first."""
    others = (
        [] if database.deployment.is_shared else filter(grants.is_customers, client.list_database_names())
    )
    return list(dict.fromkeys([database.namespace, *others]))


def data_members(database: Database) -> list[Member]:
    """Return the members that have data, the last known primary first."""
    members = [m for m in database.deployment.members.all() if m.address and not m.conf.arbiter]
    return sorted(members, key=lambda member: member.role != MemberRole.PRIMARY)


def collections_in(db: MongoDatabase[Document]) -> dict[str, Document]:
    """Return the collections that have indexes of their own, by name."""
    entries = list_collections(db, {"type": {"$ne": "view"}})
    found = {entry["name"]: entry for entry in entries if not entry["name"].startswith("system.")}
    return dict(sorted(found.items()))


def counters_in(db: MongoDatabase[Document], collections: Iterable[str]) -> list[Counter]:
    counters = []
    for name in collections:
        with unless_dropped():
            for stats in db.get_collection(name, ANY_DATE).aggregate([{"$indexStats": {}}]):
                count, since = stats["accesses"]["ops"], stats["accesses"]["since"]
                counters.append(Counter(name, stats["spec"], count, since, bool(stats.get("building"))))
    return counters


@contextmanager
def unless_dropped() -> Iterator[None]:
    try:
        yield
    except OperationFailure as error:
        if error.code != NO_SUCH_COLLECTION:
            raise
