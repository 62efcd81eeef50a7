"""The application of tests/support/driver_matrix.py, with PyMongo."""

import itertools
import os
import time

import pymongo

client = pymongo.MongoClient(os.environ["MONGODB_URI"], appname="python")
data = client.get_default_database()
orders, ledger, stock = data.python_orders, data.python_ledger, data.python_stock
changes = orders.watch()


def transaction(n):
    def book(session):
        ledger.insert_one({"_id": n}, session=session)
        ledger.insert_one({"_id": -n}, session=session)
        return n

    with client.start_session() as session:
        return session.with_transaction(book)


WORK = {
    "write": lambda n: orders.insert_one({"_id": n}).inserted_id,
    "read": lambda n: orders.find_one({"_id": n})["_id"],
    "transaction": transaction,
    "cursor": lambda _: len(list(stock.find(batch_size=5))),
    "update_many": lambda _: stock.update_many({}, {"$inc": {"count": 1}}).modified_count,
    "stream": lambda _: changes.next()["documentKey"]["_id"],
}

for n in itertools.count(1):
    for kind, work in WORK.items():
        try:
            outcome = f"ok {work(n)}"
        except pymongo.errors.PyMongoError as error:
            outcome = f"error {error!r}"
        print(time.time(), kind, n, outcome, flush=True)
        time.sleep(0.02)
