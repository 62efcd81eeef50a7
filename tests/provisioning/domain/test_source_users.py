"""Which of a source's users come, and with what."""

from base64 import b64encode

import pytest

from provisioning.domain import source_users, usernames
from provisioning.domain.source_users import WRITES


def scram(size=32, iterations=15000, **more):
    def of(length):
        return b64encode(bytes(length)).decode()

    return {
        "iterationCount": iterations,
        "salt": of(size - 4),
        "storedKey": of(size),
        "serverKey": of(size),
    } | more


def references(names):
    return [dict(zip(("role", "db"), name.split("@"), strict=True)) for name in names.split()]


def on(database, collection, actions):
    return {"resource": {"db": database, "collection": collection}, "actions": list(actions)}


CUSTOM = {
    ("admin", "wrapper"): {"roles": references("readWrite@shop wrapper@admin"), "privileges": []},
    ("admin", "spelt"): {"privileges": [on("shop", "", WRITES)]},
    ("admin", "orders"): {"privileges": [on("shop", "orders", WRITES)]},
    ("admin", "crud"): {"privileges": [on("shop", "", ["find", "insert", "update", "remove"])]},
    ("admin", "fenced"): {"authenticationRestrictions": [{"clientSource": ["10.0.0.1"]}]},
    ("shop", "root"): {"privileges": []},
}


def judged(held="read@shop", **fields):
    user = {
        "user": "ann",
        "db": "admin",
        "roles": references(held),
        "credentials": {"SCRAM-SHA-256": scram()},
    }
    found = source_users.survey([user | fields], CUSTOM, ["shop", "logs"])
    return (*found.coming, *found.staying)[0]


@pytest.mark.parametrize(
    ("held", "role", "loses"),
    [
        ("readWrite@shop", "read and write in shop", []),
        ("readWrite@shop read@logs read@shop", "read and write in shop, read in logs", []),
        ("readAnyDatabase@admin readWrite@logs", "read and write in logs, read in all databases", []),
        ("readWriteAnyDatabase@admin read@logs", "read and write in all databases", []),
        ("root@admin", "admin in all databases", ["the rest of root"]),
        ("dbOwner@shop", "read and write in shop", ["the rest of dbOwner on shop"]),
        ("read@shop __system@admin userAdmin@shop", "read in shop", ["__system", "userAdmin on shop"]),
        ("read@shop readWrite@other", "read in shop", ["readWrite on other"]),
        ("read@shop readWrite@admin root@shop", "read in shop", ["readWrite"]),
        ("wrapper@admin", "read and write in shop", []),
        ("spelt@admin", "read and write in shop", []),
        ("read@shop orders@admin", "read in shop", ["the custom role orders"]),
        ("readWrite@shop orders@admin", "read and write in shop", []),
    ],
)
def test_a_user_gets_no_more_than_it_had_and_the_rest_is_listed(held, role, loses):
    assert (judged(held).role, judged(held).loses) == (role, loses)


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"db": "$external"}, "certificate"),
        ({"db": "local"}, "users cannot be stored"),
        ({"db": "a.b"}, "users cannot be stored"),
        ({"user": "changeover"}, "reserves that name"),
        ({"user": "changeover-writer", "db": "shop"}, "reserves that name"),
        ({"user": "__system"}, "reserves that name"),
        ({"user": "a\0b"}, "control characters"),
        ({"user": {"$ne": 1}}, "malformed"),
        ({"roles": 7}, "malformed"),
        ({"held": "clusterAdmin@admin read@other"}, "It has clusterAdmin and read on other"),
        ({"held": "orders@admin"}, "the custom role orders"),
        ({"held": "crud@admin"}, "the custom role crud"),
        ({"held": "read@shop fenced@admin"}, "certain addresses"),
        ({"authenticationRestrictions": [{"clientSource": ["10.0.0.1"]}]}, "certain addresses"),
        ({"credentials": None}, "does not show"),
        ({"credentials": {"SCRAM-SHA-256": scram(iterations=2**31 - 1)}}, "200,000 iterations"),
        ({"credentials": {"SCRAM-SHA-256": scram(iterations=float("inf"))}}, "malformed"),
        ({"credentials": {"SCRAM-SHA-256": scram(size=20)}}, "not SCRAM"),
        ({"credentials": {"external": True}}, "not SCRAM"),
    ],
)
def test_who_stays_behind_is_told_why(fields, why):
    assert why in judged(**fields).why
    assert "\0" not in judged(**fields).sentence


def test_only_the_fields_of_scram_come():
    user = judged(credentials={"SCRAM-SHA-1": scram(20, more=1), "external": True})
    assert user.credentials == {"SCRAM-SHA-1": scram(20)}
    assert scram(20)["storedKey"] not in repr(user)


@pytest.mark.parametrize(
    "foreign", ["Ann.Lee@example.com", "\u7530\u4e2d", "x" * 200, "_", "changeover!x", "a.2"]
)
def test_any_name_gets_a_free_one_of_ours(foreign):
    taken = set()
    for _ in range(4):
        taken.add(usernames.checked_name(usernames.free_name(foreign, "admin", taken)))
    assert len(taken) == 4
