"""Databases with known contents."""

import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

import pymongo

from tests.support.clusters import Cluster
from tests.upgrade.installation import OLD

ORDERS = [{"_id": number, "code": f"order-{number}", "total": number % 7} for number in range(200)]
ONE, TWO, THREE = [{}], [{}, {}], [{}, {}, {}]


@contextmanager
def data_at(uri):
    with pymongo.MongoClient(uri, w="majority", timeoutMS=120_000) as client:
        yield client.get_default_database()


def create(home, name, plan="production", **fields):
    """Returns the database, and the string that its application was given."""
    made = home.database_of(home.ended(home.post("databases/", name=name, plan=plan, version=OLD, **fields)))
    # A scheduled test restore would follow the first backup.
    home.call("PATCH", f"databases/{made.id}/backup-policy/", drill_every_days=0)
    fill(made.uri)
    return made, made.uri


def cluster_plan(home, name, shards=1):
    """Sets of one, so that a cluster is four or five processes."""
    return own_plan(home, name, topology="sharded", members=ONE, shards=shards)


def own_plan(home, name, **layout):
    size = {"memory_mb": 1024, "storage_gb": 4, "price": "100"}
    return home.post("plans/", slug=name.replace("_", "-"), name=name, **size, **layout)["slug"]


def fill(uri):
    with data_at(uri) as data:
        data.orders.insert_many(ORDERS)
        data.orders.create_index("code", unique=True)


def assert_serves(uri):
    """What `fill` wrote is whole, and it takes a write."""
    with data_at(uri) as data:
        assert list(data.orders.find().sort("_id")) == ORDERS
        assert data.orders.index_information()["code_1"]["unique"]
        data.visits.insert_one({})


def note(uri, word):
    with data_at(uri) as data:
        data.notes.insert_one({"_id": word})


def notes_at(uri):
    with data_at(uri) as data:
        return set(data.notes.distinct("_id"))


def back_up(home, database):
    return home.ended(home.post(f"databases/{database.id}/backups/"))["result"]["backup"]


def assert_copied(home, operation, notes=frozenset()):
    """Of a restore or a clone. The copy is then deleted, for its memory."""
    copy = home.database_of(home.ended(operation))
    assert_serves(copy.uri)
    assert notes_at(copy.uri) == notes
    home.ended(home.call("DELETE", f"databases/{copy.id}/?backup=false"))


def assert_restores(home, database, notes=frozenset(), **source):
    operation = home.post(f"databases/{database.id}/restore/", name=uuid.uuid4().hex[:12], **source)
    assert_copied(home, operation, notes)


def moment_between(uri, earlier, later):
    """Of two notes, whose times are in milliseconds."""
    note(uri, earlier)
    time.sleep(0.01)
    moment = datetime.now(UTC).isoformat()
    time.sleep(0.01)
    note(uri, later)
    return moment


def act(home, database, action, **body):
    return home.post(f"deployments/{database.deployment_id}/{action}/", **body)


def members_of(database):
    """As the set's own configuration has them."""
    database.forget_servers()
    return database.config["members"]


def shard_keys(database):
    with Cluster.of(database).part("routers")[0].client() as router:
        return {sharded["_id"]: sharded["key"] for sharded in router.config.collections.find()}
