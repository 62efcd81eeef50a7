"""Commands that form and steer a sharded cluster. Each is safe to repeat."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pymongo
from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from controlplane.refusals import Refusal
from provisioning.domain.cluster import CONFIG, ShardKey
from provisioning.domain.grants import is_customers
from provisioning.drivers import customers
from provisioning.drivers.connections import ROUTER_USER, Client, Document, Endpoint, command, connected
from provisioning.drivers.contents import JOIN
from provisioning.drivers.definitions import INDEX_BUILD_SECONDS, SIMPLE
from provisioning.drivers.raw_documents import TOLERANT

HISTORY = "minSnapshotHistoryWindowInSeconds"
SEARCH_SECONDS = 2
# BadValue, IllegalOperation, AlreadyInitialized, CannotCreateIndex, InvalidOptions, InvalidNamespace, two
# conflicts with an index, CommandNotSupportedOnView, and a hash of an array. Other errors pass with time.
KEY_REFUSED = (2, 20, 23, 67, 72, 73, 85, 86, 166, 16766)


@dataclass(frozen=True)
class Balancer:
    is_on: bool
    # It may be moving a range, also for a while after it was stopped.
    is_at_work: bool


def admit_control_plane(config_primary: Endpoint, key: str) -> None:
    """Create the control plane's user, with the members' own role and key: see `Access.router`."""
    user = {"createUser": ROUTER_USER, "pwd": key, "roles": ["__system"], "mechanisms": ["SCRAM-SHA-256"]}
    customers.create(config_primary, "admin", user)


def forget_cached_users(routers: Sequence[Endpoint]) -> None:
    """Clear each running router's user cache, so that a change applies at once, on open connections too."""

    def forget(router: Endpoint) -> None:
        with suppress(ConnectionFailure):
            command(router, {"invalidateUserCache": 1})

    # Side by side, so that one which hangs delays no other.
    with ThreadPoolExecutor() as pool:
        list(pool.map(forget, routers))


def shards(router: Endpoint) -> list[str]:
    return [shard["_id"] for shard in command(router, {"listShards": 1})["shards"]]


def add_shard(router: Endpoint, name: str, replica_set: str, addresses: Sequence[str]) -> None:
    command(router, {"addShard": f"{replica_set}/{','.join(addresses)}", "name": name}, 60)


def balancer(router: Endpoint) -> Balancer:
    status = command(router, {"balancerStatus": 1})
    return Balancer(status["mode"] != "off", status["inBalancerRound"])


def switch_balancer(router: Endpoint, is_on: bool) -> None:
    """Start or stop the balancer.

    A stop is stored at once, and then waits for the range that is being moved.
    """
    command(router, {"balancerStart" if is_on else "balancerStop": 1}, 15)


def keep_history(member: Endpoint, seconds: int) -> None:
    """Set how many seconds of snapshot history the member keeps, until its next start."""
    command(member, {"setParameter": 1, HISTORY: seconds})


def keys_in(client: Client, namespace: str) -> dict[str, ShardKey]:
    """Return the shard key of each sharded collection. From 8.0 on, unsharded ones are in `config` too."""
    own = {"_id": {"$gt": f"{namespace}.", "$lt": f"{namespace}/"}, "unsplittable": {"$ne": True}}
    return {
        entry["_id"].partition(".")[2]: [
            (field, order if isinstance(order, str) else int(order)) for field, order in entry["key"].items()
        ]
        for entry in client.config.collections.find(own)
    }


def all_keys(config_or_router: Endpoint, own: str) -> dict[str, ShardKey]:
    """Return the shard keys in all of the customer's databases, named as in a `contents.Listing`."""
    with connected(config_or_router, 60) as client:
        return {
            name if db == own else f"{db}{JOIN}{name}": key
            for db in filter(is_customers, client.config.databases.distinct("_id"))
            for name, key in keys_in(client, db).items()
        }


def readdress(standalone: Endpoint, sets: Mapping[str, str]) -> None:
    """Point one part's restored files at other sets, given by part as "set/host:port,...".

    Everything else names a shard by its id, so the new cluster knows no address of the old one.
    """
    with connected(standalone, 600) as client:
        if unknown := sorted(set(client.config.shards.distinct("_id")) - set(sets)):
            cause = f"{unknown[0]} joined the cluster after the backup, and before the chosen time."
            raise Refusal("shard_missing", f"{cause} Choose an earlier time, or a later backup.")
        for name, seeds in sets.items():
            client.config.shards.update_one({"_id": name}, {"$set": {"host": seeds}})
        client.config.mongos.delete_many({})
        versions = client.admin["system.version"]
        versions.update_one({"_id": "shardIdentity"}, {"$set": {"configsvrConnectionString": sets[CONFIG]}})
        versions.delete_one({"_id": "minOpTimeRecovery"})


def rest_balancer(standalone: Endpoint) -> None:
    """Keep the balancer from starting, if these are the config servers' files."""
    with connected(standalone, 600) as client:
        if client.config.shards.find_one():
            stopped = {"$set": {"mode": "off", "stopped": True}}
            client.config.settings.update_one({"_id": "balancer"}, stopped, upsert=True)


def unfinished_work(shard_primary: Endpoint) -> str:
    """Name what a shard has yet to agree on with the others after a crash, or return ""."""
    with connected(shard_primary, 60) as client:
        if client.config.transactions.find_one({"state": "prepared"}):
            return "a transaction across shards"
        if client.config["system.sharding_ddl_coordinators"].find_one():
            return "a change to a collection or database"
    return ""


def why_unshardable(router: Endpoint, namespace: str, name: str, key: ShardKey) -> str | None:
    """Return why the collection cannot be sharded by that key, as far as a few seconds can show."""
    with connected(router, 15) as client:
        if name in keys_in(client, namespace):
            return f"{name} is sharded already, and its key cannot be changed here."
        if not (entry := next(client[namespace].list_collections(filter={"name": name}), None)):
            return None
        if entry["type"] != "collection" or entry["options"].get("capped"):
            kind = {"view": "a view", "timeseries": "a time series"}.get(entry["type"], "capped")
            return f"{name} is {kind}, and only an ordinary collection can be sharded."
        fields = [field for field, _ in key]
        for index in client[namespace][name].list_indexes():
            if (
                index.get("unique")
                and not index.get("clustered")
                and list(index["key"])[: len(key)] != fields
            ):
                return (
                    f"The unique index {index['name']} does not begin with the shard key, so no shard could "
                    "enforce it. Choose its first fields as the key, or drop it."
                )
    if field := next((field for field in fields if _is_missing(router, namespace, name, field)), None):
        return (
            f"No document of {name} has the field {field}, and a key cannot be changed. Check its spelling."
        )
    return None


def _is_missing(router: Endpoint, namespace: str, name: str, field: str) -> bool:
    """Return whether no document has the field.

    False if the collection is empty or too large to search now.
    """
    try:
        with connected(router, SEARCH_SECONDS) as client:
            collection = client[namespace].get_collection(name, TOLERANT)
            return not collection.find_one({field: {"$exists": True}}) and bool(collection.find_one())
    except PyMongoError:
        return False


def shard_collection(client: Client, namespace: str, name: str, key: ShardKey) -> None:
    """Shard a collection. This creates it if needed, and the key's index if MongoDB asks for one."""
    body: Document = {"shardCollection": f"{namespace}.{name}", "key": dict(key), "collation": SIMPLE}
    collection, built = client[namespace][name], set[str]()
    try:
        with pymongo.timeout(INDEX_BUILD_SECONDS):
            try:
                client.admin.command(body)
            except OperationFailure as error:
                if "create an index" not in str(error):
                    raise
                before = collection.index_information().keys()
                built = {collection.create_index(list(dict(key).items()), collation=SIMPLE)} - before
                client.admin.command(body)
    except OperationFailure as error:
        if error.code not in KEY_REFUSED:
            raise
        for index in built:
            collection.drop_index(index)
        said = (error.details or {}).get("errmsg", "").rpartition(":: caused by :: ")[2]
        # What follows can quote a document, and viewers read this.
        cause = said.partition("{")[0][:300].rstrip(".: ")
        raise Refusal("not_shardable", f"MongoDB does not shard {name} by that key: {cause}.") from None
