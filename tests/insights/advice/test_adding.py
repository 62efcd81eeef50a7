from dataclasses import replace

import pytest
from bson import Regex

from insights.advice.rules.additions import additions
from insights.advice.rules.figures import Figures
from insights.advice.rules.indexes import Collection
from tests.support.advice.made import aggregate, find, index, orders, to_add

RANGE = {"$gt": 1}
FRENCH = {"locale": "fr", "strength": 2}


@pytest.mark.parametrize(
    ("shape", "keys"),
    [
        (find({"r": RANGE, "e": 1}, {"s": -1}), [{"e": 1, "s": -1, "r": 1}]),
        (find({"e": 1, "t": RANGE}, {"t": -1}), [{"e": 1, "t": -1}]),
        (find({"e": 1}, {"e": -1, "s": 1}), [{"e": 1, "s": 1}]),
        (find({}, {"a": 1, "b": -1}), [{"a": 1, "b": -1}]),
        (find({"a": {"$in": [1, 2]}, "z": 1}, {"s": 1}), [{"z": 1, "a": 1, "s": 1}]),
        (find({"a": {"$in": list(range(300))}}, {"s": 1}), [{"s": 1, "a": 1}]),
        (find({"a": {"$in": list(range(300))}, "b": RANGE}), [{"a": 1, "b": 1}]),
        (find({"$and": [{"r": RANGE}, {"z": 1}]}), [{"z": 1, "r": 1}]),
        (find({"$or": [{"a": 1}, {"b": 1}]}, {"s": 1}), [{"a": 1, "s": 1}, {"b": 1, "s": 1}]),
        (find({"t": 1, "$or": [{"a": 1}, {"b": Regex("x")}]}), [{"t": 1}]),
        (find({"$or": [{"a": 1}, {"b": Regex("x")}]}), []),
        (find({"name": Regex("^x"), "z": 1}), [{"z": 1, "name": 1}]),
        (find({"name": Regex("x")}), []),
        (find({"lines": {"$elemMatch": {"qty": RANGE, "sku": 1}}}), [{"lines.sku": 1, "lines.qty": 1}]),
        (find({"$text": {"$search": "x"}, "a": 1}), []),
        (find({"$where": "1"}, {"$natural": -1}), []),
        (find({"_id": 1, "a": 1}), []),
        (find({}, {"_id": -1}), []),
        (aggregate({"$match": {"e": 1}}, {"$sort": {"s": -1}}, {"$limit": 5}), [{"e": 1, "s": -1}]),
        (aggregate({"$group": {"_id": "$a"}}, {"$match": {"e": 1}}), []),
        (find({"a": 1}, figures=Figures(count=5, millis=900, documents_examined=9, returned=8)), []),
    ],
    ids=lambda value: str(getattr(value, "shape", "")),
)
def test_the_index_of_a_shape(shape, keys):
    assert to_add(orders(), shape) == [list(one.items()) for one in keys]


def test_one_index_serves_the_shapes_that_can_share_it():
    shapes = [
        find({"z": 1}),
        find({"a": 1, "z": 1}),
        find({"a": 1, "z": 1}, {"t": -1}),
        find({"z": 1}, {"a": -1}),
    ]
    (addition,) = additions(orders(), shapes)
    assert [name for name, _ in addition.keys] == ["z", "a", "t"]
    assert len(addition.shapes) == 4


def test_sorts_share_an_index_only_if_one_is_the_other_backwards():
    assert len(to_add(orders(), find({}, {"a": 1, "b": -1}), find({}, {"a": -1, "b": 1}))) == 1
    assert len(to_add(orders(), find({}, {"a": 1, "b": -1}), find({}, {"a": 1, "b": 1}))) == 2


def test_a_new_index_extends_one_that_is_in_use():
    assert to_add(orders(index({"z": 1})), find({"a": 1, "z": 1})) == [[("z", 1), ("a", 1)]]


@pytest.mark.parametrize(
    ("existing", "shape", "serves"),
    [
        (index({"b": -1, "a": 1, "x": 1}), find({"a": 1, "b": 1}), True),
        (index({"x": 1, "a": 1}), find({"a": 1}), False),
        (index({"e": 1, "s": 1, "t": -1}), find({"e": 1}, {"s": -1, "t": 1}), True),
        (index({"e": 1, "s": 1, "t": -1}), find({"e": 1}, {"s": 1, "t": 1}), False),
        (index({"r": 1, "e": 1}), find({"e": 1, "r": RANGE}), False),
        (index({"a": 1}, unique=True), find({"a": 1, "b": 1}, {"s": 1}), True),
        (index({"a": 1}, is_building=True), find({"a": 1}), True),
        (index({"a": 1}, sparse=True), find({"a": 1}), True),
        (index({"a": 1}, sparse=True), find({"a": None}), False),
        (index({"a": 1}, sparse=True), find({}, {"a": 1}), False),
        (index({"a": 1}, partialFilterExpression={"b": 1}), find({"a": 1}), False),
        (
            index({"a": 1}, partialFilterExpression={"a": RANGE}),
            find({"a": 1}, plans=("IXSCAN { a: 1 }",)),
            True,
        ),
        (index({"a": "hashed"}), find({"a": 1}), True),
        (index({"a": "hashed"}), find({"a": RANGE}), False),
        (index({"d.$**": 1}), find({"d.x": 1}), True),
        (index({"d.$**": 1}), find({"dx": 1}), False),
        (index({"$**": 1}), find({"a": 1, "b": 1}), False),
        (index({"a": 1, "p": "2dsphere"}), find({"a": 1}), False),
        (index({"a": 1}, collation=FRENCH), find({"a": 1}), False),
        (index({"a": 1}), find({"a": 1}, collation=FRENCH), False),
        (index({"a": 1}, collation=FRENCH | {"version": "57"}), find({"a": 1}, collation=FRENCH), True),
        (index({"a": 1}, collation=FRENCH), find({"a": 1}, collation={"locale": "fr"}), False),
    ],
)
def test_an_index_that_exists_is_not_advised_again(existing, shape, serves):
    assert bool(to_add(orders(existing), shape)) != serves


def test_a_hidden_index_is_unhidden_and_not_built_again():
    (addition,) = additions(orders(index({"a": 1, "b": 1}, hidden=True)), [find({"a": 1})])
    assert addition.hidden == "a_1_b_1"


def test_a_collation_is_named_only_where_it_is_not_the_collections():
    shapes = [find({"a": 1}), find({"a": 1}, collation={"locale": "simple"})]
    found = additions(orders(collation=FRENCH), shapes)
    assert sorted(str(addition.collation) for addition in found) == ["{'locale': 'simple'}", "{}"]


def test_no_index_has_two_arrays_or_sorts_by_one():
    collections = orders(arrays=frozenset({"tags", "lines"}))
    both = find({"tags": 1, "lines.sku": 1, "lines.qty": RANGE})
    assert to_add(collections, both) == [[("lines.sku", 1), ("lines.qty", 1)]]
    assert to_add(collections, find({"a": 1}, {"tags": 1})) == [[("a", 1)]]


def test_a_join_gets_an_index_on_the_other_collection():
    join = aggregate({"$lookup": {"from": "users", "localField": "by", "foreignField": "login", "as": "u"}})
    (addition,) = additions(orders() | {"users": Collection("users")}, [join])
    assert (addition.collection, addition.keys) == ("users", (("login", 1),))


def test_the_costliest_comes_first():
    cheap, dear = find({"a": 1}), find({"b": 1})
    dear = replace(dear, figures=dear.figures + dear.figures)
    assert to_add(orders(), cheap, dear) == [[("b", 1)], [("a", 1)]]
