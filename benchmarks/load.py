"""Data, and busy writers in a process of their own, so that they do not hold up the writer that measures."""

import multiprocessing
import os
import random
import time
from contextlib import contextmanager
from statistics import quantiles

import pymongo

from tests.support.writer import Writer

DOCUMENT_BYTES = 16 * 1024
BUSY_DOCUMENT_BYTES = 256


def fill(uri, megabytes):
    """Random bytes, which do not compress. It returns once every member has them on disk."""
    with pymongo.MongoClient(uri, w=3, socketTimeoutMS=300_000) as client:
        for _ in range(megabytes // 8):
            batch = [{"bytes": os.urandom(DOCUMENT_BYTES)} for _ in range(8 * 2**20 // DOCUMENT_BYTES)]
            client.get_default_database().filling.insert_many(batch)
    # Otherwise the disk is still busy with it, and holds up writers before anything has been changed.
    os.sync()


def read_p99(uri, reads=2000):
    """In seconds, of reads by `_id` all over what `fill` wrote. A cold cache shows in it."""
    with pymongo.MongoClient(uri) as client:
        filling, seconds = client.get_default_database().filling, []
        ids = [document["_id"] for document in filling.find({}, {"_id": 1}).hint("_id_")]
        for key in random.Random(1).choices(ids, k=reads):
            began = time.perf_counter()
            filling.find_one({"_id": key})
            seconds.append(time.perf_counter() - began)
    return quantiles(seconds, n=100)[-1]


@contextmanager
def busy_writers(uri, count):
    """Yields a dict that afterwards holds their `writes`, `errors` and `lost`."""
    figures = {"writes": 0, "errors": [], "lost": 0}
    if not count:
        yield figures
        return
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_write, args=(uri, count, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield figures
        ours.send("stop")
        figures.update(ours.recv())
    finally:
        process.kill()
        process.join()


def _write(uri, count, pipe):
    with Writer(uri, every=0, threads=count, padding=BUSY_DOCUMENT_BYTES) as writer:
        pipe.send("writing")
        pipe.recv()
    pipe.send({"writes": len(writer.acknowledged), "errors": writer.errors, "lost": len(writer.lost)})
