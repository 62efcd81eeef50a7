"""What a collection, an index, a connection, a sort and a transaction cost a `production` member in memory.

Each is the growth of what the server has allocated, beyond its cache, divided by how many were made.
"""

import os
from contextlib import ExitStack

import pymongo

from tests.support import heavy_use
from tests.support.databases import Hosted
from tests.support.stack import Stack
from tests.support.waiting import until

VERSIONS = ("6.0.16", "7.0.34", "8.0.23", "8.3.7")
COUNT, SORTS, TRANSACTIONS = 300, 4, 30


def costs(hosted, root):
    def status():
        return root.admin.command("serverStatus")

    def allocated_mb():
        now = status()
        cached = now["wiredTiger"]["cache"]["bytes currently in the cache"]
        return (now["tcmalloc"]["generic"]["current_allocated_bytes"] - cached) / 2**20

    def each_of(count, work):
        with heavy_use.peak_of(allocated_mb, 0.1) as figures:
            work()
        return (max(figures[1], allocated_mb()) - figures[0]) / count

    with ExitStack() as held:
        client = held.enter_context(pymongo.MongoClient(hosted.uri, w=1))
        collections = [client.get_default_database()[f"c{n}"] for n in range(COUNT)]

        def connect():
            held.enter_context(
                pymongo.MongoClient(hosted.uri, minPoolSize=COUNT, maxPoolSize=COUNT)
            ).admin.command("ping")
            until(lambda: status()["connections"]["current"] > COUNT)

        def begin_transactions():
            for _ in range(TRANSACTIONS):
                session = held.enter_context(client.start_session())
                session.start_transaction()
                collections[0].insert_one({"bytes": os.urandom(2**20)}, session=session)

        yield "an idle member", allocated_mb()
        yield "a collection with _id", each_of(COUNT, lambda: [c.insert_one({"a": 1}) for c in collections])
        yield "an index", each_of(COUNT, lambda: [c.create_index("a") for c in collections])
        yield "a connection", each_of(COUNT, connect)
        heavy_use.fill_rows(hosted.uri, 200)
        yield "a sort of 200 MB", each_of(SORTS, lambda: heavy_use.sort_rows(hosted.uri, SORTS))
        root.admin.command("fsync")
        yield "an open transaction of 1 MB", each_of(TRANSACTIONS, begin_transactions)


def main():
    with Stack(versions=VERSIONS) as stack:
        for version in VERSIONS:
            with Hosted.create(stack, version, members=[{}]) as hosted, hosted.primary.client(60) as root:
                print(
                    version, "; ".join(f"{name} {mb:.2f} MB" for name, mb in costs(hosted, root)), flush=True
                )


if __name__ == "__main__":
    main()
