"""A live migration from a replica set on 7.0.34 to 8.0.23, beside `mongodump | mongorestore`.

The data is documents of 1 KB, half of it random, with one index besides _id. The pipe loads an empty database
of the same plan. The first copy is timed from the job's start until its indexes are built. Sixteen writers
then insert, update and delete single documents as fast as they can: first with the follower suspended, which
is timed as it works off their changes, and then beside it. Once it has caught up, the cutover is timed from
the request to the first write.
"""

import argparse
import multiprocessing
import os
import random
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

import psutil
import pymongo
from pymongo.errors import OperationFailure

from benchmarks.backups import insert
from benchmarks.report import verdict
from controlplane.home import Home
from provisioning.drivers.jobs import Job
from tests.support.databases import Hosted
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod, shared_tools
from tests.support.stack import Stack
from tests.support.waiting import until

OLD, NEW = "7.0.34", "8.0.23"
PROCESSES, THREADS = 4, 4


def write(uri, documents, seconds):
    """Returns the number of changes that one process's writers made."""

    def loop(_):
        made, ends_at = 0, time.monotonic() + seconds
        while time.monotonic() < ends_at:
            text, some = os.urandom(491).hex(), {"_id": random.randrange(documents)}
            made += orders.update_one(some, {"$inc": {"version": 1}}).modified_count
            made += orders.update_one(
                {"_id": random.randrange(documents)}, {"$set": {"text": text}}
            ).modified_count
            made += bool(orders.insert_one({"customer": made, "text": text}))
            made += orders.delete_one({"_id": random.randrange(documents)}).deleted_count
        return made

    with pymongo.MongoClient(uri, w=1) as client, ThreadPoolExecutor(THREADS) as pool:
        orders = client.shop.orders
        return sum(pool.map(loop, range(THREADS)))


def writers(uri, documents, seconds, meanwhile=lambda: None):
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as pool:
        running = [pool.submit(write, uri, documents, seconds) for _ in range(PROCESSES)]
        until(lambda: meanwhile() or all(each.done() for each in running), seconds + 120, 0.5)
        return sum(each.result() for each in running)


def pipe(stack, source, plan):
    hosted, tools = Hosted.create(stack, NEW, plan), shared_tools()
    namespace = hosted.uri.rpartition("/")[2].partition("?")[0]
    os.sync()
    began = time.monotonic()
    dump = [tools / "mongodump", source.uri(), "--db=shop", "--archive", "--quiet"]
    with subprocess.Popen(dump, stdout=subprocess.PIPE) as dumping:
        names = ["--nsFrom=shop.*", f"--nsTo={namespace}.*"]
        anywhere = hosted.uri.replace(f"/{namespace}?", f"/?authSource={namespace}&")
        restore = [tools / "mongorestore", anywhere, "--archive", "--quiet", *names]
        subprocess.run(restore, stdin=dumping.stdout, check=True)
    seconds = time.monotonic() - began
    with pymongo.MongoClient(hosted.uri) as client:
        assert client[namespace].orders.estimated_document_count() > 0
    remove(stack, hosted)
    return seconds


def remove(stack, hosted):
    stack.wait(stack.api.delete(f"databases/{hosted.id}/", params={"backup": False}), timeout=600)


def measure(stack, source, megabytes, plan, seconds):
    documents = megabytes * 1024
    source.client().shop.orders.create_index("customer")
    insert(source.client().shop.orders, range(documents))
    source.client().admin.command("fsync")
    piped = pipe(stack, source, plan)
    os.sync()
    body = {"name": f"shop-{megabytes}", "plan": plan, "version": NEW, "uri": source.uri()}
    operation = stack.api.post("databases/migrate/", json=body).json()
    hosted, url = (
        Hosted(stack, operation["database"], operation["deployment"]),
        f"operations/{operation['id']}/",
    )
    job = Job(Home(stack.home).jobs / f"work-{operation['id']}")

    def figure(name):
        progress = job.progress
        assert "ending" not in progress, progress
        return progress.get("figures", {}).get(name)

    process = psutil.Process(until(lambda: job.process, 300, 0.02).pid)
    began = time.monotonic()
    until(lambda: figure("phase") in ("comparing", "following"), 3600, 0.05)
    copied = time.monotonic() - began
    until(lambda: figure("phase") == "following", 3600, 0.05)
    ready = time.monotonic() - began
    print(f"{megabytes} MB: the pipe {piped:.1f} s, the first copy {copied:.1f} s, ready {ready:.1f} s")
    verdict("  the first copy, to the pipe", copied / piped, 1)

    process.suspend()
    made, began = writers(source.uri(), documents, seconds), time.monotonic()
    process.resume()
    until(lambda: figure("changes") >= made, 3600, 0.02)
    applied = time.monotonic() - began
    print(f"  16 writers made {made / seconds:,.0f} changes a second, and it applied {made / applied:,.0f}")
    verdict("  its time for those, to theirs", applied / seconds, 1)

    samples = []
    beside = writers(
        source.uri(),
        documents,
        2 * seconds,
        lambda: samples.append((figure("lag_seconds"), process.memory_info().rss >> 20)),
    )
    halves = [
        max(rss for _, rss in half) for half in (samples[: len(samples) // 2], samples[len(samples) // 2 :])
    ]
    print(f"  beside them, at {beside / seconds / 2:,.0f} a second: at most {max(samples)[0]} s behind")
    print(f"  its memory: {halves[0]} MB in the first half, {halves[1]} MB in the second")

    began = time.monotonic()
    until(lambda: figure("changes") >= made + beside, 3600, 0.02)
    print(f"  it had caught up {time.monotonic() - began:.1f} s after they stopped")

    until(lambda: stack.api.get(url).json()["awaiting"])
    with pymongo.MongoClient(hosted.uri) as client:
        orders = client.shop.orders
        orders.find_one()

        def takes_writes():
            with suppress(OperationFailure):
                return orders.insert_one({})

        began = time.monotonic()
        stack.api.post(f"{url}cut-over/").raise_for_status()
        until(takes_writes, 120, 0.02)
        verdict("  the cutover", time.monotonic() - began, 2, " s")
    ended = stack.wait(operation)
    print(f"  the operation ended after {time.monotonic() - began:.1f} s: {ended['reason']}")
    for step in ended["steps"][-3:]:
        start, end = (datetime.fromisoformat(step[name]) for name in ("started_at", "finished_at"))
        print(f"    {step['title']}: {(end - start).total_seconds():.2f} s")
    remove(stack, hosted)


def main(megabytes=(200, 2048), plan="production", seconds=10):
    with Stack(versions=[NEW]) as stack:
        for size in megabytes:
            with PlainSet(shared_mongod(OLD), [{}]) as source:
                source.client().admin.command("replSetResizeOplog", 1, size=4096.0)
                # As large as the target's.
                source.client().admin.command("setParameter", wiredTigerEngineRuntimeConfig="cache_size=512M")
                measure(stack, source, size, plan, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[200, 2048])
    parser.add_argument("--plan", default="production")
    parser.add_argument("--seconds", type=int, default=10, help="for which the writers write")
    main(**vars(parser.parse_args()))
