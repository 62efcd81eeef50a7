"""How soon a sandbox is ready, at default settings and with the programs installed.

Timed from the request until a write with its connection string is acknowledged. Beside each, the floor:
createRole and createUser on the same shared server, and the same first write.
"""

import argparse
import time
import uuid
from statistics import median

import pymongo

from benchmarks.report import spread, verdict
from tests.support.databases import Hosted
from tests.support.stack import FINAL_STATES, Stack
from tests.support.waiting import until

VERSION = "8.0.23"


def write_to(uri):
    with pymongo.MongoClient(uri) as client:
        client.get_default_database().orders.insert_one({})


def by_changeover(stack):
    body, began = {"name": uuid.uuid4().hex, "plan": "sandbox", "version": VERSION}, time.monotonic()
    operation = stack.api.post("databases/", json=body).raise_for_status().json()
    route = f"operations/{operation['id']}/"
    until(lambda: stack.api.get(route).json()["state"] in FINAL_STATES, interval=0.05)
    sandbox = Hosted(stack, operation["database"], operation["deployment"])
    write_to(sandbox.uri)
    return time.monotonic() - began, sandbox


def by_hand(root, address):
    namespace, began = f"bare_{uuid.uuid4().hex}", time.monotonic()
    root[namespace].command("createRole", "customer", privileges=[], roles=["readWrite"])
    root[namespace].command("createUser", "app", pwd="bare", roles=["customer"], mechanisms=["SCRAM-SHA-256"])
    write_to(f"mongodb://app:bare@{address}/{namespace}?w=majority")
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    rounds = parser.parse_args().rounds
    with Stack(versions=[VERSION]) as stack:
        stack.api.get("plans/")
        opening, first = by_changeover(stack)
        print(f"The first sandbox on a version, which waits for a server to start: {opening:.2f} s")
        server = first.primary
        with server.client() as root:
            root.admin.command("ping")
            pairs = [(by_changeover(stack)[0], by_hand(root, server.address)) for _ in range(rounds)]
    ours, bare = zip(*pairs, strict=True)
    print(f"createRole, createUser and a write, by hand: {spread(bare)} s")
    verdict(f"A sandbox takes writes after {spread(ours)} s. Median of {rounds}", median(ours), 1, " s")


if __name__ == "__main__":
    main()
