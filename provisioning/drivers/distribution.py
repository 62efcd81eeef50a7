"""How a namespace's data is spread over a cluster's shards."""

from dataclasses import dataclass

from pymongo.errors import OperationFailure

from provisioning.domain.cluster import ShardKey, described, in_order
from provisioning.drivers import sharding
from provisioning.drivers.connections import Client, Document, Endpoint, connected

MOST_COLLECTIONS = 100
TIMEOUT_SECONDS = 20
NAMESPACE_NOT_FOUND = 26


@dataclass(frozen=True)
class Holding:
    shard: str
    # A time series counts its buckets.
    documents: int
    data_bytes: int
    ranges: int


@dataclass(frozen=True)
class Spread:
    name: str
    # None for a collection that is not sharded.
    key: ShardKey | None
    shards: list[Holding]

    @property
    def sharded_by(self) -> str:
        return described(self.key) if self.key else ""

    @property
    def data_bytes(self) -> int:
        return sum(holding.data_bytes for holding in self.shards)


@dataclass(frozen=True)
class Distribution:
    shards: list[str]
    # It holds every collection that is not sharded. None until there is a collection.
    primary_shard: str | None
    balancer: sharding.Balancer
    collections: list[Spread]
    truncated: bool


def read(router: Endpoint, namespace: str) -> Distribution:
    shards, balancer = in_order(sharding.shards(router)), sharding.balancer(router)
    with connected(router, TIMEOUT_SECONDS) as client:
        keys, home = sharding.keys_in(client, namespace), client.config.databases.find_one({"_id": namespace})
        listed = client[namespace].list_collection_names(filter={"type": {"$ne": "view"}})
        names = [name for name in listed if not name.startswith("system.")]
        names.sort(key=lambda name: (name not in keys, name))
        spreads = [
            _spread(client, namespace, name, keys.get(name), shards) for name in names[:MOST_COLLECTIONS]
        ]
    return Distribution(
        shards, home["primary"] if home else None, balancer, spreads, len(names) > len(spreads)
    )


def _spread(client: Client, namespace: str, name: str, key: ShardKey | None, shards: list[str]) -> Spread:
    try:
        found = client[namespace][name].aggregate([{"$collStats": {"storageStats": {}}}])
        stats = {entry["shard"]: entry["storageStats"] for entry in found}
    except OperationFailure as error:
        if error.code != NAMESPACE_NOT_FOUND:  # It was dropped just now.
            raise
        stats = {}
    ranges = _ranges(client, f"{namespace}.{name}") if key else {}
    holders = shards if key else in_order(stats)
    return Spread(
        name, key, [_holding(shard, stats.get(shard, {}), ranges.get(shard, 0)) for shard in holders]
    )


def _holding(shard: str, stats: Document, ranges: int) -> Holding:
    """Return what a shard owns of a collection, without orphans.

    A shard keeps a range's documents for a while after it has given the range away.
    """
    stored = int(stats.get("count", stats.get("timeseries", {}).get("bucketCount", 0)))
    owned = max(0, stored - int(stats.get("numOrphanDocs", 0)))
    return Holding(shard, owned, int(stats.get("size", 0)) * owned // max(stored, 1), ranges)


def _ranges(client: Client, collection: str) -> dict[str, int]:
    entry = client.config.collections.find_one({"_id": collection}) or {}
    pipeline: list[Document] = [{"$match": {"uuid": entry.get("uuid")}}, {"$sortByCount": "$shard"}]
    return {group["_id"]: group["count"] for group in client.config.chunks.aggregate(pipeline)}
