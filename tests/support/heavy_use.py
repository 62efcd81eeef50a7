"""What a careless application does. Each load returns how its requests ended: "ok", or an error's name."""

import multiprocessing
import os
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress

import bson
import pymongo
from bson.raw_bson import RawBSONDocument
from pymongo.errors import BulkWriteError, OperationFailure, PyMongoError

ROW_BYTES = 2048


def elsewhere(load, *arguments):
    """In a process of its own, so that it does not hold up the writer that measures."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(load, *arguments).result()


def _ending(request):
    try:
        request()
    except BulkWriteError as error:
        return f"error {error.details['writeErrors'][0]['code']}"
    except OperationFailure as error:
        return error.details.get("codeName") or f"error {error.code}"
    except PyMongoError as error:
        return type(error).__name__
    return "ok"


def _at_once(uri, threads, count, request, **options):
    with pymongo.MongoClient(uri, **options) as client, ThreadPoolExecutor(threads) as pool:
        data = client.get_default_database()
        return Counter(pool.map(lambda number: _ending(lambda: request(data, number)), range(count)))


def make_collections(uri, count, first=0):
    """Each with three indexes, that on _id among them, and one document."""

    def make(data, number):
        collection = data[f"tenant_{first + number}"]
        collection.create_indexes([pymongo.IndexModel(field) for field in "ab"])
        collection.insert_one({"a": 1, "b": 1})

    return _at_once(uri, 4, count, make, w=1)


def fill_rows(uri, megabytes):
    """`slice` divides them into parts of 200 MB."""
    per_batch, text = 8 * 2**20 // ROW_BYTES, os.urandom(ROW_BYTES // 8).hex() * 4
    with pymongo.MongoClient(uri, socketTimeoutMS=300_000) as client:
        for batch in range(megabytes // 8):
            rows = ({"slice": batch // 25, "n": n * 7919 % per_batch, "p": text} for n in range(per_batch))
            client.get_default_database().rows.insert_many(rows)


def sort_rows(uri, count):
    """Each scans all rows and sorts 200 MB of them."""
    pipeline = [{"$match": {"slice": 0}}, {"$sort": {"n": -1, "p": 1}}, {"$skip": 102_000}]
    return _at_once(uri, count, count, lambda data, _: list(data.rows.aggregate(pipeline)))


def hoard_memory(uri, count):
    """Each collects some 80 MB in an array, which cannot go to disk."""
    pipeline = [
        {"$documents": [{}]},
        {"$set": {"n": {"$range": [0, 400_000]}}},
        {"$unwind": "$n"},
        {"$group": {"_id": None, "all": {"$push": {"$concat": [{"$toString": "$n"}, "x" * 150]}}}},
        {"$project": {"count": {"$size": "$all"}}},
    ]
    return _at_once(uri, count, count, lambda data, _: list(data.aggregate(pipeline)), maxPoolSize=count)


def open_connections(uri, count, seconds=5):
    """Each logs in, reads once, and stays open."""
    options = {"minPoolSize": count, "maxPoolSize": count, "maxConnecting": 8, "retryReads": False}
    opened = _Opened()
    with pymongo.MongoClient(uri, event_listeners=[opened], **options) as client:
        ending, gives_up_at = _ending(client.get_default_database().rows.find_one), time.monotonic() + 90
        while max(opened.by_server.values()) < count and time.monotonic() < gives_up_at:
            time.sleep(0.1)
        time.sleep(seconds)
    return Counter({ending: 1, "opened on one server": max(opened.by_server.values())})


class _Opened(pymongo.monitoring.ConnectionPoolListener):
    def __init__(self):
        self.by_server = Counter()

    def connection_ready(self, event):
        self.by_server[event.address] += 1

    def _ignore(self, event):
        pass

    pool_created = pool_ready = pool_cleared = pool_closed = connection_created = connection_closed = _ignore
    connection_check_out_started = connection_check_out_failed = _ignore
    connection_checked_out = connection_checked_in = _ignore


def _until_refused(uri, seconds, write, persists):
    """From four threads. If it `persists`, it goes on when it is refused."""
    ends_at = time.monotonic() + seconds

    def keep_writing(data, number):
        while time.monotonic() < ends_at:
            with suppress(*[OperationFailure] * persists):
                write(data[f"blobs_{number}"])

    return _at_once(uri, 4, 4, keep_writing, w=1)


def _blobs():
    """16 MB that does not compress, encoded once."""
    return [RawBSONDocument(bson.encode({"bytes": os.urandom(2**20)})) for _ in range(16)]


def insert_flat_out(uri, seconds, persists=False):
    blobs = _blobs()
    return _until_refused(uri, seconds, lambda collection: collection.insert_many(blobs), persists)


def merge_flat_out(uri, seconds, persists=False):
    """One request that has the server itself write 100 GB."""
    pipeline = [
        {"$documents": [{"bytes": os.urandom(2**20)}]},
        {"$set": {"n": {"$range": [0, 100_000]}}},
        {"$unwind": "$n"},
    ]
    return _until_refused(
        uri, seconds, lambda to: to.database.aggregate([*pipeline, {"$merge": to.name}]), persists
    )


def insert_and_drop(uri, seconds, persists=False):
    """It never holds more than half of its quota."""
    blobs = _blobs()

    def write(collection):
        try:
            for _ in range(4):
                collection.insert_many(blobs)
        finally:
            collection.drop()

    return _until_refused(uri, seconds, write, persists)


def drop_everything(uri):
    with pymongo.MongoClient(uri) as client:
        data = client.get_default_database()
        for name in data.list_collection_names():
            data.drop_collection(name)


@contextmanager
def peak_of(measure, every=0.05):
    """Yields a list that afterwards holds the first and the highest figure."""
    figures, over = [measure()] * 2, threading.Event()

    def watch():
        while not over.wait(every):
            with suppress(OSError):
                figures[1] = max(figures[1], measure())

    (thread := threading.Thread(target=watch)).start()
    try:
        yield figures
    finally:
        over.set()
        thread.join()


def disk_mb(server):
    total = 0
    for folder, _, names in os.walk(server.folder / "data"):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(f"{folder}/{name}").st_blocks * 512
    return total / 2**20
