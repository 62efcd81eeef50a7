import struct
import uuid
from datetime import UTC, datetime

from bson import Binary, Code, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

from insights.console import exact
from insights.console.exact import Verbatim

ID = ObjectId("65a1b2c3d4e5f60718293a4b")
EVERY_TYPE = {
    "_id": ID,
    "z": 1,
    "10": "after z",
    "2": "after 10",
    "numbers": [1, Int64(1), 1.0, Decimal128("1.00"), -0.0, 1e300, Int64(2**63 - 1), -(2**31)],
    "odd numbers": [
        float("inf"),
        float("nan"),
        Verbatim(1, struct.pack("<Q", 0xFFF8 << 48)),
        Decimal128("NaN"),
    ],
    "dates": [datetime(2024, 1, 31, 9, 30, 0, 123000, UTC), DatetimeMS(2**62), DatetimeMS(-(2**62))],
    "binary": [b"\0\xff", Binary(b"old", 2), Binary(b"x" * 16, 3), Binary(b"mine", 128)],
    "uuid": Binary.from_uuid(uuid.UUID(int=7)),
    "regexes": [Regex("^a", "im"), Regex("a/b", "x"), Regex(""), Regex("a\nb"), Regex(r"[/]\/")],
    "text": "“curly” \u2019 'single' \"double\" \\ \r\n\0 \u00a0\u200b 😀 </textarea>",
    "rest": [
        None,
        True,
        Timestamp(5, 6),
        MinKey(),
        MaxKey(),
        Code("f()"),
        Code("g()", {"a": Int64(1)}),
        [],
        {},
    ],
    "deprecated": [
        Verbatim(exact.UNDEFINED),
        Verbatim.of_text(exact.SYMBOL, "sym"),
        Verbatim.of_text(exact.POINTER, "shop.users", ID.binary),
    ],
    "not utf-8": Verbatim(exact.STRING, b"\x03\0\0\0\xff\xfe\0"),
    "lookalikes": [
        {"$date": "no"},
        {"$numberLong": "5", "b": 1},
        {"$gt": 1},
        {"$regex": "a", "$options": "i"},
    ],
    "reference": {"$ref": "users", "$id": 1, "note": "x", "$db": "shop"},
    "$set": {"a.b": "$z", "": 1},
}
