"""What the demo shop's application does."""

import random

from provisioning.databases.sample_data import CUSTOMERS, PRODUCTS, Shop


def sell(shop: Shop) -> None:
    """Increments a counter: the data does not grow, and a lost or doubled write shows in the sum."""
    shop.products.update_one({"_id": random.randrange(PRODUCTS)}, {"$inc": {"sold": 1}}, upsert=True)


def sold(shop: Shop) -> int:
    return sum(product.get("sold", 0) for product in shop.products.find())


def look_up_orders(shop: Shop) -> None:
    """Runs a query that has no index, which gives the advisor something to find."""
    list(shop.orders.find({"customer": random.randrange(CUSTOMERS)}).sort("placed_at", -1).limit(10))
