"""What following the index advice does to a collection of 200,000 documents with 24 indexes.

The database has 126 indexes, and each workload needs 6. A customer's part is played through the REST API
alone: turn the profiler on, run the workload, do what the advice says, and again until it says nothing.
The watching period for unused indexes is shortened with `watch_seconds`, and the workload runs throughout.
What a query examines is taken from MongoDB's `explain`, and not from Changeover.
"""

import argparse
import time
from random import Random
from statistics import median

import bson
import pymongo
from bson.raw_bson import RawBSONDocument

from benchmarks.advice_workloads import WORKLOADS
from benchmarks.report import verdict
from tests.support.databases import Hosted
from tests.support.stack import Stack

VERSION = "8.0.23"
OTHER_COLLECTIONS, OTHER_FIELDS = 17, "abcde"
MOST_ROUNDS = 8
INSERT_ROUNDS, INSERTS = 5, 3000


def fill(db, workload, documents):
    random = Random(1)
    db[workload.name].insert_many(workload.document(random, number) for number in range(documents))
    db[workload.name].create_indexes(list(workload.indexes))
    for number in range(OTHER_COLLECTIONS):
        other = db[f"other_{number}"]
        other.insert_many([dict.fromkeys(OTHER_FIELDS, value) for value in range(100)])
        other.create_indexes([pymongo.IndexModel(field) for field in OTHER_FIELDS])


def index_counts(db, workload):
    names = [name for name in db.list_collection_names() if not name.startswith("system.")]
    counts = {name: len(db[name].index_information()) for name in names}
    return counts[workload.name], sum(counts.values())


def inserts_per_second(db, workload, documents):
    """Encoded beforehand, so that the server is what is timed. The collection is left as it was."""
    random, rates = Random(2), []
    for turn in range(INSERT_ROUNDS):
        numbers = range(documents + turn * INSERTS, documents + (turn + 1) * INSERTS)
        batch = [RawBSONDocument(bson.encode(workload.document(random, number))) for number in numbers]
        began = time.perf_counter()
        db[workload.name].insert_many(batch)
        rates.append(INSERTS / (time.perf_counter() - began))
    db[workload.name].delete_many({"_id": {"$gte": documents}})
    return median(rates)


def run(db, workload, documents, seconds):
    random, ends_at = Random(3), time.monotonic() + seconds
    while time.monotonic() < ends_at:
        for command in workload.commands(random, documents).values():
            if {"find", "aggregate"} & command.keys():
                list(db.cursor_command(command))
            else:
                db.command(command)
        time.sleep(0.05)


def examined_per_returned(db, workload, documents):
    """Of each query, the worst of five sets of values. One that returns nothing counts as returning one."""
    random, worst = Random(4), {}
    for _ in range(5):
        for name, command in workload.commands(random, documents).items():
            answer = db.command("explain", command, verbosity="executionStats")
            stats = (answer["stages"][0]["$cursor"] if "stages" in answer else answer)["executionStats"]
            returned = stats["executionStages"].get("nMatched", stats["nReturned"])
            examined = max(stats["totalKeysExamined"], stats["totalDocsExamined"])
            worst[name] = max(worst.get(name, 0), examined / max(returned, 1))
    return worst


def follow(hosted, watch_seconds):
    """Returns what was done, or None if there was no advice."""

    def post(route, **body):
        return hosted.api.post(f"databases/{hosted.id}/{route}/", json=body).raise_for_status()

    query = {"watch_seconds": watch_seconds}
    advice = hosted.api.get(f"databases/{hosted.id}/index-advice/", params=query).raise_for_status().json()
    for index in advice["add"]:
        body = {name: index[name] for name in ("collection", "keys", "collation")}
        operation = hosted.stack.wait(post("indexes", **body))
        assert operation["state"] == "succeeded", operation["reason"]
    steps = [("unhide", index) for index in advice["unhide"]] + [(i["step"], i) for i in advice["drop"]]
    for step, index in steps:
        if step != "wait":
            post(f"indexes/{step}", collection=index["collection"], name=index["name"])
    done = ["build"] * len(advice["add"]) + [step for step, _ in steps]
    return ", ".join(f"{step} {done.count(step)}" for step in dict.fromkeys(done)) or None


def measure(stack, workload, documents, watch_seconds):
    print(f"\n{workload.name}: {workload.__doc__} {documents:,} documents; watch_seconds={watch_seconds}")
    with Hosted.create(stack, VERSION, "single") as hosted, pymongo.MongoClient(hosted.uri) as client:
        db, switch = client.get_default_database(), f"databases/{hosted.id}/profiler/"
        fill(db, workload, documents)
        assert index_counts(db, workload) == (24, 126)
        slow_inserts = inserts_per_second(db, workload, documents)
        before = examined_per_returned(db, workload, documents)

        hosted.api.put(switch, json={"enabled": True, "slow_ms": 0}).raise_for_status()
        for turn in range(1, MOST_ROUNDS + 1):
            run(db, workload, documents, watch_seconds + 1)
            done = follow(hosted, watch_seconds)
            print(f"Round {turn}: {done or 'no advice'}", flush=True)
            if not done:
                break
        hosted.api.put(switch, json={"enabled": False}).raise_for_status()

        after = examined_per_returned(db, workload, documents)
        ratio = inserts_per_second(db, workload, documents) / slow_inserts
        own, in_all = index_counts(db, workload)
        print("Left:", ", ".join(db[workload.name].index_information()))
    for name in before:
        print(f"  {name}: examined for each returned {before[name]:,.1f} before, {after[name]:,.2f} after")
    verdict(f"Indexes in the database: 126 to {in_all}. On the collection, from 24", own, 8)
    verdict("Examined for each returned, at worst", max(after.values()), 2)
    outcome = "met" if ratio >= 2 else "MISSED"
    print(
        f"Inserts: {ratio:.2f} times as fast, from {slow_inserts:,.0f} a second; target at least 2: {outcome}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=200_000)
    parser.add_argument("--watch-seconds", type=int, default=5)
    parser.add_argument("--workload", choices=WORKLOADS, action="append")
    options = parser.parse_args()
    with Stack(versions=[VERSION]) as stack:
        for name in options.workload or WORKLOADS:
            measure(stack, WORKLOADS[name], options.documents, options.watch_seconds)


if __name__ == "__main__":
    main()
