"""Shards a collection. The index on its key can take hours to build."""

from typing import Any

from provisioning.drivers import dumps, job_context, sharding
from provisioning.drivers.job_context import Shift


def shard(shift: Shift) -> dict[str, Any]:
    orders, place = shift.orders, dumps.Place.of_deployment(shift.orders["target"])
    shift.begin("shard", f"Index the key, and shard {orders['collection']}")
    with place.client() as client:
        sharding.shard_collection(client, place.namespace, orders["collection"], orders["key"])
    return {}


if __name__ == "__main__":
    job_context.main(shard)
