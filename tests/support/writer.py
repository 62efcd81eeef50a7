"""An application that writes with w:majority and a driver's defaults, and keeps count."""

import threading
import time
from itertools import pairwise

import pymongo
from pymongo.errors import PyMongoError

from tests.support.waiting import until


class Writer:
    """`with Writer(uri) as writer:` writes throughout the block. Afterwards, read its figures."""

    def __init__(self, uri, every=0.05, threads=1, padding=0, collection=None):
        self.name = collection or f"writes_{time.time_ns()}"
        self.uri, self.every, self.padding = uri, every, "x" * padding
        self.acknowledged, self.errors, self.lost = [], [], None
        self.times, self.latencies = [], []
        self._over = threading.Event()
        self._threads = [threading.Thread(target=self._write, args=[n], daemon=True) for n in range(threads)]

    def __enter__(self):
        self.client = pymongo.MongoClient(self.uri, w="majority", socketTimeoutMS=60_000, appname="writer")
        self.collection = self.client.get_default_database()[self.name]
        try:
            self.collection.insert_one({"_id": "first"})
            for thread in self._threads:
                thread.start()
            until(lambda: self.times)
        except BaseException:
            self._over.set()
            self.client.close()
            raise
        return self

    def __exit__(self, kind, *_):
        try:
            if not kind:
                # A gap is only measured once a write has closed it.
                done = len(self.times)
                until(lambda: len(self.times) > done, timeout=90)
        finally:
            self._over.set()
        with self.client:
            if not kind:
                for thread in self._threads:
                    thread.join(100)
                stored = {document["_id"] for document in self.collection.find({}, {"_id": 1})}
                self.lost = [key for key in self.acknowledged if key not in stored]

    def abandon(self):
        """Stops it without the figures, in place of leaving the block."""
        self._over.set()
        for thread in self._threads:
            thread.join(100)
        self.client.close()

    @property
    def longest_gap(self):
        times = sorted(self.times)
        return max(later - earlier for earlier, later in pairwise(times))

    def _write(self, number):
        count = 0
        while not self._over.wait(self.every):
            key, count = f"{number}-{count}", count + 1
            began = time.monotonic()
            try:
                self.collection.insert_one({"_id": key, "padding": self.padding})
            except PyMongoError as error:
                self.errors.append(repr(error)[:300])
            else:
                self.acknowledged.append(key)
                self.times.append(time.monotonic())
                self.latencies.append(time.monotonic() - began)
