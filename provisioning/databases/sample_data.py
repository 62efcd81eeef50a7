"""The demo's sample data: a small shop's products and orders."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from pymongo.database import Database

from provisioning.drivers.connections import connected
from provisioning.engine.outcomes import Done, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.runtime import members

Shop = Database[dict[str, Any]]
PRODUCTS, CUSTOMERS, ORDERS = 200, 2_000, 50_000
CONTENTS = f"{ORDERS:,} orders and {PRODUCTS} products"
BATCH = 5_000
STATUSES = ("placed", "paid", "shipped", "returned")
OPENED_AT = datetime(2025, 1, 1, tzinfo=UTC)
# On a slow server the step times out, and its next run inserts the rest.
TIMEOUT_SECONDS = 10


@step("create_sample_data")
def load(run: Run) -> Outcome:
    operation = run.operation
    run.begin("sample_data", f"Load {CONTENTS}")
    with connected(members.writable(operation.deployment), TIMEOUT_SECONDS) as client:
        stock(client[operation.database.namespace])
    run.end()
    return Done()


def stock(shop: Shop) -> None:
    """Inserts the sample documents that are missing, so it finishes an interrupted load."""
    for name, count, make in (("products", PRODUCTS, _product), ("orders", ORDERS, _order)):
        missing = iter(sorted(set(range(count)) - set(shop[name].distinct("_id", {"_id": {"$lt": count}}))))
        while batch := [make(number) for number in islice(missing, BATCH)]:
            shop[name].insert_many(batch)


def _product(number: int) -> dict[str, Any]:
    return {"_id": number, "name": f"Product {number}", "price": random.randint(2, 200), "sold": 0}


def _order(number: int) -> dict[str, Any]:
    return {
        "_id": number,
        "customer": random.randrange(CUSTOMERS),
        "status": random.choice(STATUSES),
        "placed_at": OPENED_AT + timedelta(minutes=10 * number),
        "products": random.sample(range(PRODUCTS), random.randint(1, 4)),
    }
