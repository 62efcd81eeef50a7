"""Suspending and reinstating each kind of TTL, as for a sandbox."""

from datetime import UTC, datetime, timedelta

import pytest
from bson import Decimal128

from provisioning.drivers import expiry
from provisioning.drivers.connections import Access

pytestmark = pytest.mark.real


@pytest.mark.parametrize("version", [pytest.param("6.0.16", marks=pytest.mark.slow), "8.3.7"])
def test_every_ttl_comes_back_after_a_rename_unless_the_customer_has_corrected_it(standalone, version):
    servers = standalone(version)
    server, data = Access(servers.key, "").member(servers.members[0].address), servers.client().shop
    data.create_collection(
        "events", clusteredIndex={"key": {"_id": 1}, "unique": True}, expireAfterSeconds=60
    )
    data.carts.create_index(
        "at", expireAfterSeconds=Decimal128("70"), partialFilterExpression={"paid": False}
    )
    data.orders.create_index("at", expireAfterSeconds=80)
    data.tokens.create_index("made", expireAfterSeconds=90)
    suspended = expiry.suspend(server, "shop")

    old = datetime.now(UTC) - timedelta(days=1)
    data.events.insert_one({"_id": old})
    data.carts.insert_many([{"at": old, "paid": False}, {"at": old, "paid": True}, {"at": 1, "paid": False}])
    data.command("collMod", "orders", index={"name": "at_1", "expireAfterSeconds": 8000})
    data.tokens.rename("tickets")

    def ttls(known):
        return [(ttl.collection, ttl.seconds, count) for ttl, count in expiry.expired(server, "shop", known)]

    assert [count for *_, count in ttls([])] == [0] * 4
    assert ttls(suspended) == [("carts", 70, 1), ("events", 60, 1), ("orders", 8000, 0), ("tickets", 90, 0)]
    expiry.reinstate(server, "shop", suspended)
    assert [seconds for _, seconds, _ in ttls([])] == [70, 60, 8000, 90]
