"""The same queries on a real server of every series, and on both of its engines."""

from datetime import UTC, datetime

import pytest

from controlplane.refusals import Refusal
from insights.console import documents, exact, execute
from insights.console.collections import listing
from insights.console.queries import query_of
from insights.console.verdicts import verdict_on
from tests.support.console_specimens import EVERY_TYPE, ID
from tests.support.inside import database_on
from tests.support.plain_set import PlainSet
from tests.support.programs import VERSIONS, shared_mongod

pytestmark = pytest.mark.real

JOIN = (
    "aggregate([{$match: {a: 3}}, {$lookup: {from: '%s', localField: 'b', foreignField: '%s', as: 'x'}}%s])"
)
# The verdict, the indexes, whether it sorts in memory, documents examined (None: it varies), and returned.
CASES = {
    "o.find({b: 3})": ("collection_scan", [], False, 1000, 20),
    "o.find({b: 3}).sort({c: 1})": ("collection_scan", [], True, 1000, 20),
    "o.find().limit(5)": ("needed_scan", [], False, 5, 5),
    "o.find().sort({c: 1}).limit(5)": ("memory_sort", [], True, 1000, 5),
    "o.find({a: 3})": ("index", ["a_1"], False, 10, 10),
    "o.find({a: -1})": ("index", ["a_1"], False, 0, 0),
    "o.find({_id: 3})": ("index", ["_id_"], False, 1, 1),
    "o.find({u: 3})": ("index", ["u_1"], False, 1, 1),
    "o.find({a: 3}, {a: 1, _id: 0})": ("covered", ["a_1"], False, 0, 10),
    "o.find({a: {$gte: 0}, b: 3})": ("weak_index", ["a_1"], False, 1000, 20),
    "o.find({b: 3}).sort({a: 1})": ("weak_index", ["a_1"], False, 1000, 20),
    "o.find({a: 3}).sort({c: 1}).skip(1).limit(2)": ("memory_sort", ["a_1"], True, 10, 2),
    "o.find({a: {$gte: 0}}).sort({a: 1}).skip(500).limit(2)": ("index", ["a_1"], False, None, 2),
    "o.find({$or: [{a: 3}, {u: 4}]})": ("index", ["a_1", "u_1"], False, 11, 11),
    "o.find({$text: {$search: 'rare'}})": ("index", ["t_text"], False, 3, 3),
    "o.countDocuments({a: 3})": ("covered", ["a_1"], False, 0, 1),
    "o.aggregate([{$match: {a: 3}}, {$group: {_id: '$b', n: {$sum: 1}}}, {$sort: {n: 1}}])": (
        ("index", ["a_1"], True, 10, 1)
    ),
    "o.aggregate([{$match: {b: 3}}, {$count: 'n'}])": ("collection_scan", [], False, 1000, 1),
    "o.aggregate([{$group: {_id: '$b'}}])": ("needed_scan", [], False, 1000, 50),
    "o." + JOIN % ("p", "k", ""): ("join_scan", ["a_1"], False, None, 10),
    "o." + JOIN % ("p", "k", ", {$unwind: '$x'}"): ("join_scan", ["a_1"], False, None, 10),
    "o." + JOIN % ("o", "u", ""): ("index", ["a_1", "u_1"], False, 20, 10),
    "o.aggregate([{$match: {a: 3}}, {$graphLookup: "
    "{from: 'p', startWith: '$b', connectFromField: 'k', connectToField: 'k', as: 'x'}}])": (
        ("join_unknown", ["a_1"], False, 10, 10)
    ),
    "o.aggregate([{$match: {a: 3}}, {$unionWith: {coll: 'p', pipeline: [{$match: {k: 1}}]}}])": (
        ("collection_scan", ["a_1"], False, 210, 11)
    ),
    "o.aggregate([{$facet: {x: [{$sort: {c: 1}}, {$limit: 1}], y: [{$count: 'n'}]}}])": (
        ("needed_scan", [], True, 1000, 1)
    ),
    "o.aggregate([{$geoNear: {near: [0, 0], spherical: true, distanceField: 'd'}}, {$limit: 2}])": (
        ("index", ["g_2dsphere"], False, None, 2)
    ),
    "o.aggregate([{$indexStats: {}}])": ("no_collection", [], False, 0, 5),
    "o.aggregate([{$sample: {size: 3}}])": ("no_search", [], False, None, 3),
    "absent.find()": ("nothing", [], False, 0, 0),
    "view.find({a: 3})": ("index", ["a_1"], False, 10, 10),
    "series.find({v: 3})": ("collection_scan", [], False, 20, 1),
    "clustered.find({_id: 3})": ("index", [], False, None, 1),
}


def fill(db):
    db.o.insert_many(
        {"_id": n, "a": n % 100, "b": n % 50, "c": -n, "u": n, "t": "rare" if n < 3 else "", "g": [n % 90, 0]}
        for n in range(1000)
    )
    db.o.create_index("u", unique=True)
    for keys in ("a", [("t", "text")], [("g", "2dsphere")]):
        db.o.create_index(keys)
    db.p.insert_many({"k": n} for n in range(200))
    db.create_collection("view", viewOn="o", pipeline=[{"$match": {"b": 3}}])
    db.create_collection("series", timeseries={"timeField": "at"})
    db.series.insert_many({"at": datetime(2024, 1, 1 + n, tzinfo=UTC), "v": n} for n in range(20))
    db.create_collection("clustered", clusteredIndex={"key": {"_id": 1}, "unique": True})
    db.clustered.insert_many({"_id": n} for n in range(200))


def misread(user, database):
    wrong = {}
    for text, expected in CASES.items():
        plan = execute.explain(user, database, query_of(filter=f"db.{text}"))
        examined = None if expected[3] is None else plan.documents_examined
        read = (verdict_on(plan).code, sorted(plan.indexes), plan.sorts_in_memory, examined, plan.returned)
        if read != expected:
            wrong[text] = (read, verdict_on(plan).sentence, [(s.stage, s.returned) for s in plan.steps])
    return wrong


def test_plans_are_read(viewer, live_database, live_data):
    fill(live_data)
    assert misread(viewer, live_database) == {}


def test_the_sentence_and_the_steps_tell_the_same(ask, live_data):
    fill(live_data)
    answer = ask(collection="o", filter="{b: 3}", sort="{c: 1}", explain=True, page_size=2).json()
    assert len(answer["documents"]) == 2
    assert answer["plan"]["verdict"] == {
        "code": "collection_scan",
        "tone": "bad",
        "index_on": "o",
        "sentence": "No index is used: MongoDB reads 1,000 documents of o to find 20, then sorts in memory; "
        "an index on the filter's and the sort's fields would avoid that.",
    }
    steps = [
        (step["title"], step["documents_examined"], step["returned"]) for step in answer["plan"]["steps"]
    ]
    assert steps == [("Scan the collection", 1000, 20), ("Sort in memory", None, 20)]
    for name, beneath in (("view", "o"), ("series", "series")):
        plan = ask(collection=name, filter="{v: 3}", explain=True).json()["plan"]
        assert plan["verdict"]["index_on"] == beneath
    union = ask(collection="o", filter="{$or: [{a: 3}, {u: 4}]}", explain=True).json()["plan"]["steps"][0]
    assert sorted(branch[0]["index"] for branch in union["branches"]) == ["a_1", "u_1"]


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_every_version(version, team, member):
    with PlainSet(shared_mongod(version), [{}], auth=True) as servers:
        database = database_on(servers, team, version=version)
        db = servers.client()[database.namespace]
        fill(db)
        wrong = {"default": misread(member, database)}
        for engine, value in (("classic", "forceClassicEngine"), ("slots", "trySbeEngine")):
            setting = {"internalQueryFrameworkControl": value}
            if version.startswith("6."):
                setting = {"internalQueryForceClassicEngine": engine == "classic"}
            db.client.admin.command({"setParameter": 1} | setting)
            wrong[engine] = misread(member, database)
        assert not any(wrong.values()), repr(wrong)

        counts = {each.name: each.documents for each in listing(database).page}
        assert counts == {"clustered": 200, "o": 1000, "p": 200, "series": 20, "view": None}

        db.client.admin.command("setParameter", notablescan=True)
        for text, code in (
            ("o.find({b: 3})", "scans_forbidden"),
            ("o.find().hint('no')", "refused_by_mongodb"),
        ):
            with pytest.raises(Refusal) as raised:
                execute.run(member, database, query_of(filter=f"db.{text}"), 0, 1)
            assert raised.value.code == code, raised.value

        raw = db.get_collection("types", exact.RAW)
        raw.insert_one(exact.sendable(EVERY_TYPE))
        seen = documents.Stored("types", raw.find_one(ID).raw)
        documents.replace(
            member, database, "types", seen.id, seen.text.replace("z: 1,", "z: 2,"), seen.version
        )
        assert raw.find_one(ID).raw == exact.encode(EVERY_TYPE | {"z": 2})
