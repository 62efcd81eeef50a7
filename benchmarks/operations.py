"""The other timings that a customer feels, at default settings and with the programs installed.

- A new replica set: from the request until a w:majority write with its connection string is acknowledged.
- A standalone's change: the longest time between two acknowledged writes with a driver's defaults.
- A crash: from kill -9 of the worker, as a member's restart begins, until that member is verified.
"""

import time
from statistics import median

import pymongo

from benchmarks.report import spread, verdict
from tests.support.databases import Hosted
from tests.support.rolls import start_change
from tests.support.stack import Stack
from tests.support.writer import Writer

OLD, NEW = "7.0.34", "8.0.23"
ROUNDS = 5


def new_set(stack):
    began = time.monotonic()
    with Hosted.create(stack, OLD) as hosted, pymongo.MongoClient(hosted.uri) as client:
        client.get_default_database().orders.insert_one({})
        return time.monotonic() - began


def standalone_change(stack):
    with Hosted.create(stack, OLD, "single") as hosted:
        with Writer(hosted.uri, every=0.01) as writer:
            assert hosted.change(NEW)["state"] == "succeeded"
        assert writer.lost == []
        return writer.longest_gap


def resumption(stack):
    with Hosted.create(stack, OLD) as hosted:
        change = start_change(hosted, NEW)
        change.until_restart(1)
        stack.kill_worker()
        killed_at = time.monotonic()
        change.until_restart(1, "done")
        return time.monotonic() - killed_at


def main():
    with Stack(versions=[OLD, NEW]) as stack:
        for what, measure, limit in [
            ("A new replica set takes writes after", new_set, 8),
            ("A standalone is unreachable for", standalone_change, 5),
            ("After a worker's crash, work is done again within", resumption, 30),
        ]:
            seconds = [measure(stack) for _ in range(ROUNDS)]
            verdict(f"{what} {spread(seconds)} s. Median of {ROUNDS}", median(seconds), limit, " s")


if __name__ == "__main__":
    main()
