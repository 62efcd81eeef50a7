"""Every kind of collection, index and BSON value, and a picture of a database to compare copies by."""

import struct
import uuid
from datetime import UTC, datetime, timedelta

import bson
import gridfs
import pymongo
from bson import Binary, Code, DatetimeMS, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.codec_options import CodecOptions, DatetimeConversion
from bson.raw_bson import RawBSONDocument

RAW = CodecOptions(RawBSONDocument, datetime_conversion=DatetimeConversion.DATETIME_MS)
FRENCH = {"locale": "fr", "strength": 2}
LONG_AGO = datetime(2001, 1, 1, tzinfo=UTC)
FAR_OFF_SECONDS = 50 * 365 * 24 * 3600
VALUES = {
    "double": 1.0,
    "minus_zero": -0.0,
    "nan": float("nan"),
    "infinity": float("inf"),
    "string": "na\xefve \U0001f600 \0",
    "object": {"z": 1, "a": {"with.dot": 1, "$dollar": 2}},
    "array": [1, [2.0, None], {}],
    "binary": bytes(range(256)),
    "uuid": Binary.from_uuid(uuid.UUID(int=7)),
    "old_uuid": Binary(bytes(16), 3),
    "own_binary": Binary(b"x", 128),
    "object_id": ObjectId(b"twelve bytes"),
    "boolean": False,
    "date": LONG_AGO,
    "far_date": DatetimeMS(-(2**62)),
    "null": None,
    "regex": Regex("^a.*", "im"),
    "code": Code("function () {}"),
    "code_with_scope": Code("function () { return x }", {"x": 1}),
    "int": 1,
    "timestamp": Timestamp(1, 2),
    "long": Int64(1),
    "decimal": Decimal128("1.10"),
    "min": MinKey(),
    "max": MaxKey(),
}
# pymongo can write none of these.
RAW_ELEMENTS = {
    "undefined": b"\x06value\0",
    "symbol": b"\x0evalue\0\x02\0\0\0s\0",
    "pointer": b"\x0cvalue\0\x02\0\0\0c\0twelve bytes",
    "repeated_field": b"\x08value\0\x01\x08value\0\x00",
}
_CONDITIONS = b"".join(bson.encode({"total": bound})[4:-1] for bound in ({"$gte": 3}, {"$lte": 5}))
# A query that names one field twice, as drivers with ordered documents write it.
BETWEEN = RawBSONDocument(struct.pack("<i", len(_CONDITIONS) + 5) + _CONDITIONS + b"\0")


def times_defined(database, query):
    """Counts the query's bytes in the server's own lists of collections and indexes."""
    names = database.list_collection_names(filter={"type": "collection"})
    asked = [{"listIndexes": name} for name in names if not name.startswith("system.")]
    replies = [database.command(each, codec_options=RAW) for each in [{"listCollections": 1}, *asked]]
    return sum(bytes(reply.raw).count(query.raw) for reply in replies)


def connect(uri):
    return pymongo.MongoClient(uri, timeoutMS=120_000, datetime_conversion="DATETIME_AUTO")


def fill(uri):
    """Needs only a customer's rights. Nothing in it expires, so a running TTL monitor changes nothing."""
    with connect(uri) as client:
        for part in (_values, _indexes, _options, _views, _time_series, _files):
            part(client.get_default_database())


def _values(database):
    documents = [{"_id": name, "value": value} for name, value in VALUES.items()]
    for name, element in RAW_ELEMENTS.items():
        body = bson.encode({"_id": name})[4:-1] + element
        documents.append(RawBSONDocument(struct.pack("<i", len(body) + 5) + body + b"\0"))
    database["every type/\xe9 100%*"].insert_many(documents)
    database["system.js"].insert_one({"_id": "double", "value": Code("function (x) { return 2 * x }")})


def _indexes(database):
    index = pymongo.IndexModel
    database.people.create_indexes(
        [
            index("email", unique=True),
            index([("age", -1), ("email", 1)], partialFilterExpression={"age": {"$gt": 20}}),
            index("seen", expireAfterSeconds=FAR_OFF_SECONDS),
            index([("bio", "text"), ("email", "text")], weights={"bio": 5}, default_language="french"),
            index([("home", "2dsphere")]),
            index([("email", "hashed")]),
            index("$**", wildcardProjection={"extra": 1}),
            index("bio", collation=FRENCH, name="in French"),
            index("age", hidden=True, sparse=True),
        ]
    )
    home = {"type": "Point", "coordinates": [2.35, 48.85]}
    database.people.insert_many(
        {"_id": n, "email": f"{n}@example.com", "age": n, "seen": LONG_AGO, "bio": "\xe9t\xe9", "home": home}
        for n in range(150)
    )


def _options(database):
    database.create_collection("validated", validator={"$jsonSchema": {"required": ["old"]}})
    database.validated.insert_one({"_id": 1, "old": True})
    database.command("collMod", "validated", validator={"new": {"$exists": True}}, validationLevel="moderate")
    database.create_collection("collated", collation=FRENCH)
    database.collated.create_index("word", collation={"locale": "simple"}, unique=True)
    database.collated.insert_many([{"_id": "a", "word": "cote"}, {"_id": "b", "word": "COTE"}])
    database.create_collection(
        "clustered", clusteredIndex={"key": {"_id": 1}, "unique": True, "name": "by id"}
    )
    database.clustered.insert_many({"_id": n} for n in (3, 1, 2))
    database.create_collection("capped", capped=True, size=8192, max=40)
    database.capped.insert_many({"_id": n * 37 % 101} for n in range(60))
    database.create_collection("empty")


def _views(database):
    database.create_collection("grown", viewOn="people", pipeline=[{"$match": {"age": {"$gte": 18}}}])
    by_age = [{"$sort": {"age": -1, "_id": 1}}, {"$limit": 3}]
    database.create_collection("eldest", viewOn="grown", pipeline=by_age)


def _time_series(database):
    series = {"timeField": "at", "metaField": "sensor", "granularity": "minutes"}
    database.create_collection("readings", timeseries=series, expireAfterSeconds=FAR_OFF_SECONDS)
    database.readings.create_index([("sensor.id", 1), ("at", -1)])
    # Out of order, which 8.0 stores in buckets that earlier series cannot read.
    database.readings.insert_many(
        {
            "_id": n,
            "at": LONG_AGO + timedelta(minutes=n * 7 % 120),
            "sensor": {"id": n % 2},
            f"v{n % 3}": n / 2,
        }
        for n in range(120)
    )


def _files(database):
    gridfs.GridFSBucket(database, chunk_size_bytes=4096).upload_from_stream("photo", bytes(range(256)) * 50)


def describe(uri):
    """{name: its type, options, indexes and raw documents}: equal for a whole copy, on any series."""
    with connect(uri) as client:
        database = client.get_default_database()
        entries = [
            entry
            for entry in database.list_collections()
            if entry["name"] == "system.js" or not entry["name"].startswith("system.")
        ]
        return {entry["name"]: _picture(database[entry["name"]], entry) for entry in entries}


def _picture(collection, entry):
    documents = list(collection.with_options(codec_options=RAW).find())
    if entry["type"] == "timeseries":
        raw = [bson.encode(dict(sorted(document.items()))) for document in documents]
    else:
        raw = [bytes(document.raw) for document in documents]
    indexes = {} if entry["type"] == "view" else collection.index_information()
    # What each build chooses for itself.
    for spec in (entry["options"], *indexes.values()):
        spec.pop("2dsphereIndexVersion", None)
        if spec.get("clustered"):
            spec.pop("expireAfterSeconds", None)
        spec.get("collation", {}).pop("version", None)
        if spec.get("collation") == {"locale": "simple"}:
            del spec["collation"]
    return {
        "type": entry["type"],
        "options": entry["options"],
        "indexes": indexes,
        "documents": raw if entry["options"].get("capped") else sorted(raw),
    }
