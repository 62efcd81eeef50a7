"""A small shop's data, and what its application does."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from pymongo.database import Database

Shop = Database[dict[str, Any]]
PRODUCTS, CUSTOMERS, ORDERS = 200, 2_000, 50_000
BATCH = 5_000
STATUSES = ("placed", "paid", "shipped", "returned")
OPENED_AT = datetime(2025, 1, 1, tzinfo=UTC)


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


def sell(shop: Shop) -> None:
    """Increments a counter: the data does not grow, and a lost or doubled write shows in the sum."""
    shop.products.update_one({"_id": random.randrange(PRODUCTS)}, {"$inc": {"sold": 1}}, upsert=True)


def sold(shop: Shop) -> int:
    return sum(product.get("sold", 0) for product in shop.products.find())


def look_up_orders(shop: Shop) -> None:
    """Runs a query that has no index, which gives the advisor something to find."""
    list(shop.orders.find({"customer": random.randrange(CUSTOMERS)}).sort("placed_at", -1).limit(10))
