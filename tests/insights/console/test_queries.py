import pytest

from controlplane.refusals import Refusal
from insights.console.queries import query_of

FIND = {"filter": {"a": 1}, "projection": {"b": 1}, "sort": {"c": -1}, "limit": 5}
STAGES = [{"$match": {"a": 1}}, {"$limit": 2}]


@pytest.mark.parametrize(
    "typed",
    [
        {"collection": "c", "filter": "{a: 1}", "projection": "b: 1", "sort": " {c: -1} ", "limit": 5},
        {"collection": "c", "filter": "{a: 1}, {b: 1}", "sort": "{c: -1}", "limit": 5, "pipeline": " "},
        {"collection": "other", "filter": "db.c.find({a: 1}, {b: 1}).sort({c: -1}).limit(5).pretty()"},
        {"filter": "db.c.find({a: 1}, {b: 1}, {sort: {c: -1}, limit: 5, batchSize: 9})", "limit": 5},
        {"pipeline": "db.c.find({a: 1}).projection({b: 1}).sort({c: -1}).skip(0).limit(5)"},
    ],
)
def test_ways_to_write_a_find(typed):
    assert query_of(**typed).command() == {"find": "c", "skip": 0} | FIND


@pytest.mark.parametrize(
    "typed",
    [
        {"pipeline": "[{$match: {a: 1}}, {$limit: 2},]"},
        {"pipeline": "{$match: {a: 1}},\n{$limit: 2}"},
        {"filter": "[{$match: {a: 1}}, {$limit: 2}]"},
        {"filter": "db.c.aggregate([{$match: {a: 1}}, {$limit: 2}], {allowDiskUse: true}).toArray()"},
        {"pipeline": "db.c.aggregate({$match: {a: 1}}, {$limit: 2})"},
    ],
)
def test_ways_to_write_a_pipeline(typed):
    assert query_of("c", **typed).command() == {"aggregate": "c", "pipeline": STAGES, "cursor": {}}


@pytest.mark.parametrize(
    ("pipeline", "writes"),
    [
        ("[{$out: 'x'}]", True),
        (r"[{'\u0024merge': {into: {db: 'd', coll: 'x'}}}]", True),
        ("[{$facet: {a: [{$out: 'x'}]}}]", True),
        ("[{$lookup: {from: 'c', as: 'a', pipeline: [{$unionWith: {pipeline: [{$merge: 'x'}]}}]}}]", True),
        ("[{$match: {note: '$out'}}, {$set: {a: {$literal: {$merge: 1}}}}]", False),
    ],
)
def test_writes_are_found_wherever_they_are(pipeline, writes):
    assert query_of("c", pipeline=pipeline).writes == writes


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"collection": " "}, "collection", "Name a collection"),
        ({"filter": "5"}, "filter", "a document in braces"),
        ({"filter": "{}, {}, {}"}, "filter", "at most"),
        ({"sort": "[1]"}, "sort", "one document"),
        ({"filter": "db.c.deleteMany({})"}, "filter", "runs find, findOne"),
        ({"filter": "db.c.find().forEach(1)"}, "filter", "cannot follow .forEach()"),
        ({"filter": "db.c.find().limit(-1)"}, "filter", "from 0 to"),
        ({"filter": "db.c.find().limit('1')"}, "filter", "whole number"),
        ({"filter": "db.c.find({}, {}, {tailable: true})"}, "filter", "option tailable"),
        ({"filter": "db.c.find().sort({a: 1})", "sort": "{b: 1}"}, "sort", "given twice"),
        ({"filter": "db.c.find().sort({a: 1, b: 1})", "sort": "{b: 1, a: 1}"}, "sort", "given twice"),
        ({"pipeline": "[]", "filter": "{a: 1}"}, "pipeline", "takes no filter"),
        ({"pipeline": "[{$limit: 1}, {a: 1}]"}, "pipeline", "Stage 2"),
        ({"pipeline": "[{$out: 'x'}, {$limit: 1}]"}, "pipeline", "last stage"),
        ({"pipeline": "[{$out: 5}]"}, "pipeline", "name a collection"),
        ({"pipeline": "[{$changeStream: {}}]"}, "pipeline", "never ends"),
        ({"pipeline": "{$skip: 1}," * 101}, "pipeline", "limit is 100"),
    ],
)
def test_what_cannot_run_is_refused_at_its_field(typed, field, cause):
    with pytest.raises(Refusal) as raised:
        query_of(**{"collection": "c"} | typed).require_runnable()
    assert raised.value.field == field
    assert cause in str(raised.value)
