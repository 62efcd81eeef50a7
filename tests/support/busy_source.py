"""Seeded writes, transactions and DDL on two databases, which carry on through any error."""

import random
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import gridfs
import pymongo
from pymongo.errors import PyMongoError

from tests.support import specimens

PLAIN = ("a", "b", "c", "d")
KEYS, SEATS = 200, 20
INDEXES = (
    ("n", {}),
    ("tags", {"sparse": True}),
    ("word", {"collation": {"locale": "en", "strength": 2}}),
    ("serial", {"unique": True, "sparse": True}),
    ("until", {"expireAfterSeconds": 10**9}),
)


def picture(uri, names):
    """Equal for both sides of a whole copy, in bytes and definitions."""
    base, _, query = uri.partition("?")
    base = base[: base.index("/", len("mongodb://"))]
    return {name: specimens.describe(f"{base}/{name}?{query}") for name in names}


class BusySource:
    def __init__(self, uri, names, seed, threads=2, ddl_share=0.03):
        self.client = pymongo.MongoClient(uri, timeoutMS=20_000, heartbeatFrequencyMS=500)
        self.names, self.seed, self.ddl_share = names, seed, ddl_share
        self.main, self.done = self.client[names[0]], 0
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=[n]) for n in range(threads)]

    def fill(self):
        main, dice = self.main, random.Random(self.seed)
        main.seats.create_index("seat", unique=True)
        main.seats.insert_many({"_id": n, "seat": n} for n in range(SEATS))
        main.sessions.create_index("until", expireAfterSeconds=0)
        main.create_collection("log", capped=True, size=8192, max=30)
        main.create_collection("readings", timeseries={"timeField": "at", "metaField": "sensor"})
        for name in PLAIN[:2]:
            main[name].insert_many(self._document(dice, key) for key in range(KEYS))
        main.large.insert_many({"_id": n, "serial": n, "pad": "x" * 200} for n in range(3000))
        main.large.create_index("serial", unique=True)
        return self

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self.client.close()

    def _run(self, number):
        dice = random.Random(f"{self.seed} {number}")
        writes = [self._put, self._update, self._update, self._delete, self._transaction, self._swap_seats]
        writes += [self._pass_serial, self._log, self._file, self._session, self._measure, self._many]
        while not self._stop.wait(0.005):
            with suppress(PyMongoError):
                (self._define if dice.random() < self.ddl_share else dice.choice(writes))(dice)
                self.done += 1

    def _collection(self, dice):
        return self.client[dice.choice(self.names)][dice.choice(PLAIN)]

    def _document(self, dice, key):
        kind = dice.choice(list(specimens.VALUES))
        return {"_id": key, "n": dice.randrange(9), kind: specimens.VALUES[kind], "word": dice.choice("aAbB")}

    def _key(self, dice):
        # 1 and 1.0 are one key to MongoDB, and other bytes.
        return dice.choice([int, int, float, str])(dice.randrange(KEYS))

    def _put(self, dice, session=None):
        collection, document = self._collection(dice), self._document(dice, self._key(dice))
        collection.delete_one({"_id": document["_id"]}, session=session)
        collection.insert_one(document, session=session)

    def _update(self, dice, session=None):
        change = dice.choice(
            [
                {"$inc": {"n": 1}, "$set": {f"z{dice.randrange(5)}": 1, f"deep.{dice.randrange(3)}.x": 2}},
                {"$push": {"tags": {"$each": [dice.randrange(9)], "$slice": -3}}},
                {"$unset": {f"z{dice.randrange(5)}": 1}},
                {"$rename": {"z1": "z4"}},
                {"$set": {"serial": dice.randrange(10**6)}},
                [{"$replaceWith": {"word": "B", "_id": "$_id", "n": "$n"}}],
            ]
        )
        self._collection(dice).update_one({"_id": self._key(dice)}, change, upsert=True, session=session)

    def _delete(self, dice):
        self._collection(dice).delete_one({"_id": self._key(dice)})

    def _many(self, dice):
        self._collection(dice).update_many({"n": dice.randrange(9)}, {"$inc": {"touched": 1}})

    def _transaction(self, dice):
        with self.client.start_session() as session:
            session.start_transaction()
            self._put(dice, session)
            self._update(dice, session)
            (session.commit_transaction if dice.random() < 0.8 else session.abort_transaction)()

    def _swap(self, collection, field, one, other):
        with self.client.start_session() as session, session.start_transaction():
            first = collection.find_one_and_update({"_id": one}, {"$set": {field: -1 - one}}, session=session)
            second = collection.find_one_and_update(
                {"_id": other}, {"$set": {field: first[field]}}, session=session
            )
            collection.update_one({"_id": one}, {"$set": {field: second[field]}}, session=session)

    def _swap_seats(self, dice):
        self._swap(self.main.seats, "seat", *dice.sample(range(SEATS), 2))

    def _pass_serial(self, dice):
        self._swap(self.main.large, "serial", *dice.sample(range(3000), 2))

    def _log(self, dice):
        if dice.random() < 0.2:
            self.main.log.update_one({"n": dice.randrange(9)}, {"$inc": {"n": 1}})
        else:
            self.main.log.insert_one({"_id": dice.randrange(100), "n": dice.randrange(9)})

    def _file(self, dice):
        bucket = gridfs.GridFSBucket(self.main, chunk_size_bytes=1000)
        if (old := self.main.fs.files.find_one()) and dice.random() < 0.4:
            bucket.delete(old["_id"])
        else:
            bucket.upload_from_stream("photo", dice.randbytes(dice.randrange(4000)))

    def _session(self, dice):
        until = datetime.now(UTC) + timedelta(days=dice.choice([-1, 1]))
        self.main.sessions.replace_one({"_id": dice.randrange(50)}, {"until": until}, upsert=True)

    def _measure(self, dice):
        at = specimens.LONG_AGO + timedelta(minutes=dice.randrange(500))
        self.main.readings.insert_one({"at": at, "sensor": dice.randrange(3), "value": dice.random()})

    def _define(self, dice):
        one, other = self._collection(dice), self._collection(dice)
        database, (field, options) = one.database, dice.choice(INDEXES)
        rename = {"renameCollection": one.full_name, "to": other.full_name, "dropTarget": True}
        pipeline = [{"$match": {"n": dice.randrange(9)}}]
        dice.choice(
            [
                lambda: one.create_index(field, **options),
                lambda: one.create_index(field, **options),
                lambda: one.drop_index(f"{field}_1"),
                lambda: database.command(
                    "collMod", one.name, index={"name": "n_1", "hidden": dice.random() < 0.5}
                ),
                lambda: database.command("collMod", one.name, validator={"n": {"$ne": dice.randrange(9)}}),
                lambda: self.client.admin.command(rename),
                lambda: one.aggregate([*pipeline, {"$out": other.name}]),
                one.drop,
                lambda: database.create_collection(one.name, collation={"locale": "en", "strength": 2}),
                lambda: database.create_collection("view", viewOn=one.name, pipeline=pipeline),
                lambda: database.command("collMod", "view", viewOn=one.name, pipeline=pipeline),
                database.view.drop,
                lambda: self.client.drop_database(self.names[1]),
                lambda: database["system.js"].replace_one(
                    {"_id": "f"}, {"value": dice.random()}, upsert=True
                ),
            ]
        )()

    @staticmethod
    def expire(uri, name):
        """Deletes what the source's TTL monitor is about to, after which it changes nothing."""
        with specimens.connect(uri) as client:
            client[name].sessions.delete_many({"until": {"$lt": datetime.now(UTC)}})
