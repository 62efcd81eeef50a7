"""An application whose reads are hard to compare, and a rehearsal's recording and replay in this process."""

import random
import struct
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import bson
import pymongo
from bson.raw_bson import RawBSONDocument

from insights.rehearsal.jobs import profiling
from insights.rehearsal.jobs.recorder import Recorder
from insights.rehearsal.jobs.replayer import Replayer
from insights.rehearsal.rules.report import report
from provisioning.domain.grants import Grant
from provisioning.drivers import customers
from provisioning.drivers.connections import Access
from tests.support.plain_set import eventually
from tests.support.waiting import until

# In queries only, and never in the data.
VALUE = "ann-4711@private.example"
BY_NULL = "find({ f: null })"


def with_undefined(number):
    """pymongo cannot write BSON's `undefined`."""
    body = bson.encode({"_id": number})[4:-1] + b"\x06f\x00\x00"
    return RawBSONDocument(struct.pack("<i", len(body) + 4) + body)


def fill_legacy(collection):
    collection.insert_many([{"_id": 1, "f": None}, {"_id": 2}, {"_id": 3, "f": 1}, with_undefined(4)])


def fill(db):
    chance, start = random.Random(7), datetime(2026, 1, 1, tzinfo=UTC)
    db.orders.insert_many(
        {"_id": n, "user": n % 40, "a": n % 10, "b": n % 10, "sum": chance.random(), "tag": f"t{n % 17}"}
        for n in chance.sample(range(200), 200)
    )
    for key in ("a", "b", "user"):
        db.orders.create_index(key)
    db.users.insert_many({"_id": n, "boss": n // 3, "name": f"u{n}"} for n in range(40))
    db.create_collection("points", timeseries={"timeField": "at", "metaField": "m"})
    db.points.insert_many({"at": start + timedelta(minutes=n), "m": n % 3, "v": n} for n in range(30))
    tags = {"$group": {"_id": "$user", "tags": {"$addToSet": "$tag"}}}
    db.create_collection("tagged", viewOn="orders", pipeline=[tags, {"$unset": "_id"}])
    db.create_collection("lucky", viewOn="orders", pipeline=[{"$sample": {"size": 1}}])


def read_steadily(db):
    """Reads that mean the same on every series, though MongoDB leaves much of their order open."""
    orders, by_user = db.orders, {"$group": {"_id": "$user", "n": {"$sum": 1}, "sum": {"$sum": "$sum"}}}
    join = {"from": "users", "localField": "user", "foreignField": "_id", "as": "who"}
    bosses = {"startWith": "$boss", "connectFromField": "boss", "connectToField": "_id", "as": "up"}
    orders.find_one({"_id": 5})
    orders.find_one({"tag": VALUE})
    list(orders.find({"a": 1, "b": 1}).limit(3))
    list(orders.find({"user": {"$in": [1, 2]}}, {"_id": 0, "tag": 1}).sort("a").skip(2).limit(4))
    list(orders.find({"a": {"$gt": 2}}).batch_size(20))
    list(db.tagged.find().limit(3))
    list(db.points.find({"m": 1}))
    orders.count_documents({"a": 3})
    orders.estimated_document_count()
    orders.distinct("tag", {"a": {"$lt": 5}})
    for stages in (
        [by_user],
        [by_user, {"$limit": 3}],
        [by_user, {"$sort": {"n": -1}}, {"$limit": 3}],
        [by_user, {"$group": {"_id": None, "first": {"$first": "$_id"}, "all": {"$push": "$_id"}}}],
        [{"$group": {"_id": "$a", "t": {"$addToSet": "$tag"}}}, {"$project": {"t": {"$first": "$t"}}}],
        [{"$sortByCount": "$tag"}],
        [{"$facet": {"users": [by_user], "n": [{"$count": "n"}]}}],
        [{"$match": {"a": 2}}, {"$lookup": join}],
    ):
        list(orders.aggregate(stages))
    list(db.users.aggregate([{"$graphLookup": {"from": "users", **bosses}}]))
    return 19


def read_by_chance(db):
    list(db.orders.aggregate([{"$sample": {"size": 2}}]))
    list(db.orders.aggregate([{"$set": {"now": "$$NOW"}}]))
    list(db.orders.find({"$expr": {"$lt": [{"$rand": {}}, 0.5]}}))
    list(db.lucky.find())
    return 4


def login_for(servers, namespace, name="app", writes=True):
    primary = Access(servers.key, "").member(servers.primary().address)
    customers.create_user(primary, namespace, name, "pw", Grant(writes))
    return {"username": name, "password": "pw", "authSource": namespace}


@contextmanager
def application_on(servers, namespace, member=None):
    address, login = (member or servers.primary()).address, login_for(servers, namespace)
    with pymongo.MongoClient(address, directConnection=True, timeoutMS=60_000, **login) as client:
        eventually(lambda: client[namespace].command("ping"))
        yield client[namespace]


@contextmanager
def recording(servers, namespace):
    access, stop = Access(servers.key, ""), threading.Event()
    profilers = {m.address: profiling.borrow(access.member(m.address), namespace) for m in servers.members}
    recorder = Recorder(access, namespace, profilers)
    thread = threading.Thread(target=recorder.record, args=[lambda: not stop.is_set()])
    thread.start()
    try:
        until(lambda: all(settings_of(servers.client(m)[namespace])[0] == 2 for m in servers.members))
        yield recorder
    finally:
        stop.set()
        thread.join()


def settings_of(db):
    settings = db.command("profile", -1)
    return settings["was"], settings["slowms"], settings["sampleRate"], settings.get("filter")


def holds_value(db):
    return any(VALUE in str(entry) for entry in db["system.profile"].find())


def replayed(servers, namespace, sample, change):
    """Returns the report on a standalone, before and after `change`."""
    login_for(servers, namespace, "reader", writes=False)
    reader = Access(servers.key, "").user(servers.members[0].address, namespace, "reader", "pw")
    replayer = Replayer(reader, namespace)
    replays = replayer.before(sample.reads)
    change()
    replayer.after(replays)
    return report(sample, replays, 5, [])


def restart_on(member, mongod):
    member.process.terminate()
    member.process.wait(60)
    member.command[0] = mongod
    member.restart()
