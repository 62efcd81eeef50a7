"""A backup and a restore of a three-member 8.0.23 set, beside bare mongodump and mongorestore.

The data is documents of 1 KB, half of it random, with one index besides _id. mongodump writes uncompressed
files to the disk that also holds the backup store. mongorestore loads them into an empty three-member set
that exists already. Changeover is timed from the request until the API says "succeeded", and for a restore
until the new set has taken a w:majority write. Memory is the highest resident size, sampled every 0.1 s.
"""

import argparse
import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pymongo

from benchmarks.report import verdict
from controlplane.home import Home
from provisioning.drivers import dumps
from provisioning.drivers.jobs import jobs_in
from tests.support.backups import ask_for, data_of, succeeded
from tests.support.databases import Hosted, timeline
from tests.support.stack import Stack

VERSION = "8.0.23"
BATCH = 4096


def fill(hosted, megabytes):
    with data_of(hosted) as data:
        orders = data.get_collection("orders", write_concern=pymongo.WriteConcern(w=3))
        orders.create_index("customer")
        for first in range(0, megabytes * 1024, BATCH):
            orders.insert_many(
                {"customer": n % 50_000, "text": os.urandom(487).hex()} for n in range(first, first + BATCH)
            )
    for server in hosted.servers:
        server.ask("fsync", timeout=300)


@contextmanager
def timed(figures, name):
    os.sync()
    began = time.monotonic()
    yield
    figures[name] = time.monotonic() - began


@contextmanager
def memory_watched(stack, figures):
    over, worker = threading.Event(), stack.worker_pid()

    def watch():
        while not over.wait(0.1):
            jobs = [
                job.process for job in jobs_in(Home(stack.home).jobs) if job.folder.name.startswith("work-")
            ]
            for name, pid in (("worker", worker), *(("job", job.pid) for job in jobs if job)):
                with suppress(psutil.Error):
                    figures[name] = max(figures.get(name, 0), psutil.Process(pid).memory_info().rss / 2**20)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def tool(stack, name, *arguments):
    program = dumps.build_of(Home(stack.home)).link / "bin" / name
    subprocess.run([program, *arguments], check=True, capture_output=True, timeout=3600)


def measure(megabytes):
    figures = {}
    with Stack(versions=[VERSION]) as stack:
        source = Hosted.create(stack, VERSION)
        fill(source, megabytes)
        with timed(figures, "mongodump"):
            tool(stack, "mongodump", source.uri, f"--out={stack.home / 'dump'}")
        with timed(figures, "backup"), memory_watched(stack, figures):
            backup = succeeded(stack, stack.api.post(f"databases/{source.id}/backups/"))
        with timed(figures, "restore"), memory_watched(stack, figures):
            restore = succeeded(stack, ask_for(source, "restore", backup=backup["result"]["backup"]))
            restored = Hosted(stack, restore["database"], restore["deployment"])
            with data_of(restored) as data:
                data.after.insert_one({})
        with restored, data_of(restored) as data:
            documents = data.orders.estimated_document_count()
        with Hosted.create(stack, VERSION) as empty, data_of(empty) as data:
            with timed(figures, "mongorestore"):
                tool(stack, "mongorestore", empty.uri, f"--dir={next((stack.home / 'dump').glob('test-*'))}")
            assert data.orders.estimated_document_count() == documents == megabytes * 1024
    print(timeline(backup), timeline(restore), sep="\n")
    return figures


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[200, 2048])
    runs = {megabytes: measure(megabytes) for megabytes in parser.parse_args(arguments).megabytes}
    for megabytes, run in runs.items():
        times = ", ".join(
            f"{name} {run[name]:.1f} s" for name in ("mongodump", "backup", "mongorestore", "restore")
        )
        print(f"{megabytes} MB: {times}; worker {run['worker']:.0f} MB, job {run['job']:.0f} MB")
    small, large = runs[min(runs)], runs[max(runs)]
    verdict("The larger backup, against mongodump", large["backup"] / large["mongodump"], 2)
    verdict("The larger restore, against mongorestore", large["restore"] / large["mongorestore"], 1)
    verdict("The worker's memory, larger against smaller", large["worker"] / small["worker"], 1.1)


if __name__ == "__main__":
    main(None)
