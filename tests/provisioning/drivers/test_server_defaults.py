"""What every member must be able to do, and must not, as it is configured by default."""

import os

import bson
import pymongo
import pytest

pytestmark = pytest.mark.real
SLOW = pytest.mark.slow


def largest_document(key):
    overhead = len(bson.encode({"_id": key, "blob": b""}))
    return {"_id": key, "blob": os.urandom(16 * 2**20 - overhead)}


@pytest.mark.parametrize(
    ("version", "plan"),
    [
        ("8.0.23", "production"),
        *(pytest.param(version, "production", marks=SLOW) for version in ("6.0.16", "7.0.34", "8.3.7")),
        *(pytest.param("8.0.23", plan, marks=SLOW) for plan in ("sandbox", "single", "large", "sharded")),
    ],
)
def test_the_largest_legal_document_can_be_written_and_replaced(host, version, plan):
    hosted = host(version, plan, **({"members": [{}]} if plan in ("production", "large") else {}))
    with pymongo.MongoClient(hosted.uri, timeoutMS=120_000) as client:
        files, replacement = client.get_default_database().files, largest_document(0)
        files.insert_many([largest_document(key) for key in range(3)])
        files.replace_one({"_id": 0}, replacement)
        assert (files.count_documents({}), files.find_one(0) == replacement) == (3, True)


@pytest.mark.parametrize(
    ("version", "offered"), [("6.0.16", None), pytest.param("7.0.34", ["zlib"], marks=SLOW)]
)
def test_only_a_release_that_does_not_leak_through_zlib_offers_it(host, version, offered):
    [server] = host(version, "single").servers
    assert server.ask({"hello": 1, "compression": ["zlib"]}).get("compression") == offered
