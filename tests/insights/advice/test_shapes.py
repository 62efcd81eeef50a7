from datetime import UTC, datetime

import pytest
from bson import Regex
from hypothesis import given, settings
from hypothesis import strategies as st

from insights.advice.rules.additions import additions
from insights.advice.rules.figures import Figures, Slow
from insights.advice.rules.needs import needs_of
from insights.advice.rules.notes import beyond_indexes
from insights.advice.rules.shapes import Shape, shape_of
from tests.support.advice.made import NOW, aggregate, entry, find, index, orders, to_drop

SECRET = "s3cret"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"a": 1, "b": "x"}, {"b": {"$eq": {"deep": 2}}, "a": datetime(2020, 1, 1, tzinfo=UTC)}),
        ({"a": {"$in": [1]}}, {"a": {"$in": list(range(200))}}),
        ({"a": {"$gt": 1, "$lt": 2}}, {"a": {"$lt": "z", "$gt": "a"}, "$comment": "why"}),
        ({"$or": [{"a": 1}, {"b": 1}]}, {"$or": [{"b": 2}, {"a": 3}, {"a": 4}]}),
        ({"a": Regex("^ab")}, {"a": {"$regex": "^cd.*"}}),
    ],
)
def test_only_the_values_differ(one, other):
    assert find(one).shape.digest == find(other).shape.digest


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (find({"a": 1}), find({"a": None})),
        (find({"a": 1}), find({"a": {"$gt": 1}})),
        (find({"a": {"$in": [1]}}), find({"a": {"$in": list(range(201))}})),
        (find({}, {"a": 1, "b": 1}), find({}, {"b": 1, "a": 1})),
        (find({}, {"a": 1}), find({}, {"a": -1.0})),
        (find({"a": 1}), find({"a": 1}, collation={"locale": "fr"})),
    ],
)
def test_what_changes_the_index_changes_the_shape(one, other):
    assert one.shape.digest != other.shape.digest


@pytest.mark.parametrize(
    ("pattern", "shown"),
    [
        (Regex("^abc"), "/^?/"),
        (Regex(r"\A\.x"), "/^?/"),
        (Regex("abc"), "/?/"),
        (Regex("^.*abc"), "/?/"),
        (Regex("^a?b"), "/?/"),
        (Regex("^a|b"), "/?/"),
        (Regex("^abc", "m"), "/?/"),
        ({"$regex": "^abc", "$options": "i"}, "/?/i"),
    ],
)
def test_a_regex_keeps_only_whether_an_index_can_bound_it(pattern, shown):
    assert str(find({"a": pattern}).shape) == f"find({{ a: {shown} }})"


def test_no_value_is_left_in_a_pipeline():
    shape = aggregate(
        {"$match": {"hash": f"${SECRET}", "$expr": {"$eq": ["$a", SECRET]}, "b": {"$not": Regex(SECRET)}}},
        {"$sort": {"z": -1, "a": 1}},
        {"$lookup": {"from": "users", "as": "u", "pipeline": [{"$match": {"n": {"$in": [SECRET]}}}]}},
        {"$set": {"x": {"$literal": f"${SECRET}"}, "y": {"$concat": ["$a", SECRET]}}},
        {"$facet": {"one": [{"$match": {"c": {"$elemMatch": {"d": SECRET}}}}]}},
        {"$geoNear": {"query": {"e": f"${SECRET}"}}},
    ).shape
    assert SECRET not in shape.stored
    assert shape.sort == (("z", -1), ("a", 1))
    assert '{ $concat: ["$a", ?] }' in str(shape)
    assert Shape.load(shape.stored) == shape


def test_a_shape_past_the_limit_is_kept_short():
    shape = find({f"field{number}": 1 for number in range(1000)}).shape
    assert str(shape) == "find(too large to be recorded)"


NAMES = ["a", "b", "$and", "$or", "$in", "$elemMatch", "$not", "$regex", "$eq", "$all", "$gt", "$exists"]
ANYTHING = st.recursive(
    st.sampled_from([None, True, 1, -1.5, SECRET, Regex(SECRET)]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(ANYTHING)
def test_any_filter_has_a_shape_without_its_values_even_one_that_the_server_refused(condition):
    for command in (
        {"find": "orders", "filter": condition},
        {"aggregate": "orders", "pipeline": [{"$match": condition}]},
    ):
        shape = shape_of(entry(**command))
        assert SECRET not in shape.stored + str(shape)
        assert all(need.fields for need in needs_of(Slow(shape, Figures(), NOW), orders()))


def test_no_misplaced_operator_or_stage_breaks_the_advice():
    values = [None, 1, "x", [], [1], {}, {"a": 1}]
    pairs = [{name: value} for name in NAMES for value in values]
    predicates = [first | pair for first in ({}, {"a": 1}, {"$gt": 1}) for pair in pairs]
    conditions = [*predicates, *({"a": {"$elemMatch": predicate}} for predicate in predicates)]
    bodies = [*values, *({part: value} for part in ("from", "pipeline") for value in values)]
    stages = ("$lookup", "$graphLookup", "$unionWith", "$facet", "$sort", "$match")
    shapes = [*map(find, conditions), *(aggregate({stage: body}) for stage in stages for body in bodies)]
    assert additions(orders(), shapes)
    assert to_drop(orders(index({"a": 1})), *shapes) == {}
    assert {note.topic for note in beyond_indexes(orders(), shapes, None)} == {"unanchored_regex"}


@pytest.mark.parametrize(
    ("counts", "wasteful"),
    [
        ({"docsExamined": 20, "nreturned": 10}, 0),
        ({"docsExamined": 21, "nreturned": 10}, 1),
        ({"keysExamined": 21, "nMatched": 10}, 1),
        ({"docsExamined": 10, "ndeleted": 10}, 0),
        ({"docsExamined": 10, "nreturned": 10, "hasSortStage": True}, 1),
        ({"keysExamined": 1, "nreturned": 0}, 0),
    ],
)
def test_waste(counts, wasteful):
    assert Figures.of(entry() | counts).wasteful == wasteful
