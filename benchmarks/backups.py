"""Backups and a restore on 8.0.23 under an application, beside bare mongodump and mongorestore.

The data is documents of 1 KB, half of it random, with one index besides _id. mongodump writes uncompressed
files to the disk that also holds the backup store. mongorestore loads them into an empty deployment that
exists already. Changeover is timed from the request until the API says "succeeded", and for a restore until
the new database has taken a w:majority write. The application writes with w:majority every 10 ms, and on
a set reads each of its writes back from a secondary in a causally consistent session. Extra disk is the
growth of the whole file system less that of the store. It and memory are sampled every 0.25 s.
"""

import argparse
import os
import random
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import pairwise

import psutil
import pymongo

from benchmarks.report import verdict
from controlplane.home import Home
from provisioning.drivers import dumps
from provisioning.drivers.jobs import jobs_in
from tests.support.backups import ask_for, back_up, data_of, succeeded
from tests.support.databases import Hosted, timeline
from tests.support.stack import Stack
from tests.support.writer import Writer

VERSION = "8.0.23"
BATCH = 4096


def insert(orders, numbers):
    for first in range(0, len(numbers), BATCH):
        orders.insert_many(
            {"_id": n, "customer": n % 50_000, "text": os.urandom(491).hex()}
            for n in numbers[first : first + BATCH]
        )


def update(orders, numbers):
    changes = [pymongo.UpdateOne({"_id": n}, {"$set": {"text": os.urandom(491).hex()}}) for n in numbers]
    orders.bulk_write(changes)


@contextmanager
def orders_of(hosted):
    with pymongo.MongoClient(hosted.uri, w=len(hosted.servers)) as client:
        yield client.get_default_database().orders


def fill(hosted, megabytes):
    with orders_of(hosted) as orders:
        orders.create_index("customer")
        insert(orders, range(megabytes * 1024))
    for server in hosted.servers:
        server.ask("fsync", timeout=300)


@contextmanager
def in_background(work, every):
    over = threading.Event()

    def repeat():
        while not over.wait(every):
            work()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            over.set()
            running.result()


@contextmanager
def application(hosted, figures):
    """Records the longest time without an acknowledged write, and without a causal read."""
    with (
        Writer(hosted.uri, every=0.01) as writer,
        pymongo.MongoClient(hosted.uri, readPreference="secondaryPreferred", timeoutMS=600_000) as client,
        client.start_session(causal_consistency=True) as session,
    ):
        notes, times = client.get_default_database().notes, []

        def read_own_write():
            written = notes.insert_one({}, session=session).inserted_id
            assert notes.find_one({"_id": written}, session=session)
            times.append(time.monotonic())

        read_own_write()
        with in_background(read_own_write, 0.01):
            yield
        read_own_write()
    assert (writer.errors, writer.lost) == ([], [])
    figures["write gap"] = writer.longest_gap
    figures["read gap"] = max(later - earlier for earlier, later in pairwise(times))


@contextmanager
def timed(figures, name):
    os.sync()
    began = time.monotonic()
    yield
    figures[name] = time.monotonic() - began


@contextmanager
def watched(stack, figures):
    """Records the peaks of the job's memory with restic's, and of the disk that is used outside the store."""
    home = Home(stack.home)

    def used():
        stored = sum(path.stat().st_blocks for path in home.backups.rglob("*"))
        return (shutil.disk_usage(home.root).used - 512 * stored) / 2**20

    def sample():
        with suppress(psutil.Error, FileNotFoundError):
            figures["disk"] = max(figures["disk"], used() - before)
            for job in jobs_in(home.jobs):
                if job.folder.name.startswith("work-") and (process := job.process):
                    tree = [(root := psutil.Process(process.pid)), *root.children()]
                    memory = sum(each.memory_info().rss for each in tree) / 2**20
                    figures["memory"] = max(figures["memory"], memory)

    before, figures["disk"], figures["memory"] = used(), 0, 0
    with in_background(sample, 0.25):
        yield


def tool(stack, name, *arguments):
    program = dumps.build_of(Home(stack.home)).link / "bin" / name
    subprocess.run([program, *arguments], check=True, capture_output=True, timeout=3600)


def measure(plan, megabytes):
    figures, count = {}, megabytes * 1024
    with Stack({"CHANGEOVER_FIRST_BACKUP_SECONDS": 86400}, versions=[VERSION]) as stack:
        source = Hosted.create(stack, VERSION, plan=plan)
        stack.api.patch(f"databases/{source.id}/backup-policy/", json={"drill_every_days": 0})
        fill(source, megabytes)
        with application(source, {}), timed(figures, "mongodump"):
            tool(stack, "mongodump", source.uri, f"--out={stack.home / 'dump'}")
        # So that flushing the dump does not count against the backup.
        os.sync()
        with watched(stack, figures), application(source, figures), timed(figures, "backup"):
            first = back_up(source)
        figures["first"] = first["stored_bytes"]
        with orders_of(source) as orders:
            insert(orders, range(count, count + count // 100))
            update(orders, range(count - count // 100, count))
            with timed(figures, "second backup"):
                figures["recent"] = back_up(source)["stored_bytes"]
            update(orders, random.Random(0).sample(range(count), count // 100))
            figures["random"] = back_up(source)["stored_bytes"]
        source.delete()
        with timed(figures, "restore"):
            restore = succeeded(stack, ask_for(source, "restore", backup=first["id"]))
            restored = Hosted(stack, restore["database"], restore["deployment"])
            with data_of(restored) as data:
                data.after.insert_one({})
        with restored, data_of(restored) as data:
            documents = data.orders.estimated_document_count()
        with Hosted.create(stack, VERSION, plan=plan) as empty, data_of(empty) as data:
            with timed(figures, "mongorestore"):
                tool(stack, "mongorestore", empty.uri, f"--dir={next((stack.home / 'dump').glob('test-*'))}")
            assert data.orders.estimated_document_count() == documents == count
        print(
            timeline(stack.api.get(f"operations/{first['operation']}/").json()), timeline(restore), sep="\n"
        )
    return figures


def report(name, megabytes, run):
    times = ("mongodump", "backup", "second backup", "mongorestore", "restore", "write gap", "read gap")
    print(f"{name}: " + ", ".join(f"{each} {run[each]:.2f} s" for each in times))
    print(f"Stored {run['first'] >> 20:,} MB; extra disk {run['disk']:.0f} MB; memory {run['memory']:.0f} MB")
    for gap in ("write gap", "read gap"):
        verdict(f"The longest {gap}, against the backup's time", 100 * run[gap] / run["backup"], 3, "%")
    verdict("Extra disk, against the data", run["disk"] / megabytes, 0.2)
    verdict("The first backup, against mongodump", run["backup"] / run["mongodump"], 2)
    verdict("Stored after 1% of inserts and of recent updates", 100 * run["recent"] / run["first"], 15, "%")
    print(f"Stored after 1% of updates at random: {100 * run['random'] / run['first']:.3g}%")
    verdict("The restore, against mongorestore", run["restore"] / run["mongorestore"], 0.25)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", type=int, nargs="*", default=[2048], metavar="MB")
    parser.add_argument("--standalone", type=int, nargs="*", default=[1024, 10240], metavar="MB")
    given = parser.parse_args(arguments)
    for name, plan, sizes in (("set", "production", given.set), ("standalone", "single", given.standalone)):
        per_megabyte = []
        for megabytes in sorted(sizes):
            report(f"A {name} of {megabytes:,} MB", megabytes, run := measure(plan, megabytes))
            per_megabyte.append(run["restore"] / megabytes)
        if per_megabyte[1:]:
            verdict(
                "A restore's time for each MB, largest against smallest",
                per_megabyte[-1] / per_megabyte[0],
                1,
            )


if __name__ == "__main__":
    main(None)
