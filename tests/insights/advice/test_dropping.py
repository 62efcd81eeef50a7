from dataclasses import replace

import pytest

from insights.advice.rules.indexes import Use
from tests.support.advice.made import WEEK, aggregate, ago, find, index, orders, to_drop

NEVER, NEW = Use(0, ago(days=30)), Use(0, ago(minutes=5))
WIDE = index({"a": 1, "b": -1, "c": 1})


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (index({"a": 1}), "prefix"),
        (index({"a": -1, "b": 1}), "prefix"),
        (index({"a": 1}, sparse=True), "prefix"),
        (index({"a": -1, "b": 1, "c": -1}, "z"), "duplicate"),
        (index({"a": 1, "b": 1}), None),
        (index({"b": -1}), None),
        (index({"a": 1}, unique=True), None),
        (index({"a": 1}, expireAfterSeconds=0), None),
        (index({"a": "hashed"}), None),
        (index({"a": 1}, partialFilterExpression={"x": 1}), None),
        (index({"a": 1}, collation={"locale": "fr"}), None),
    ],
)
def test_what_a_wider_index_makes_redundant(other, cause):
    found = to_drop(orders(WIDE, other))
    expected = {other.name: (cause, WIDE.name, "hide")} if cause else {}
    assert {name: (r.cause, r.instead, r.step) for name, r in found.items()} == expected


@pytest.mark.parametrize(
    "options",
    [{"hidden": True}, {"sparse": True}, {"is_building": True}, {"partialFilterExpression": {"x": 1}}],
)
def test_a_wider_index_that_cannot_stand_in_justifies_nothing(options):
    assert "a_1" not in to_drop(orders(index({"a": 1}), index({"a": 1, "b": 1}, **options)))


def test_a_wider_index_with_an_array_justifies_nothing():
    assert to_drop(orders(index({"a": 1}), index({"a": 1, "tags": 1}), arrays=frozenset({"tags"}))) == {}


def test_of_two_duplicates_the_unique_one_stays():
    assert list(to_drop(orders(index({"a": 1}), index({"a": -1}, use=NEVER, unique=True)))) == ["a_1"]


def test_a_used_prefix_stays_if_the_wider_index_has_long_been_unused():
    assert list(to_drop(orders(index({"a": 1}), index({"a": 1, "b": 1}, use=NEVER)))) == ["a_1_b_1"]


def test_an_unused_index_is_hidden_first_and_says_how_long_it_was_watched():
    removal = to_drop(orders(index({"a": 1}, use=Use(9, ago(days=30), ago(days=8)))))["a_1"]
    assert (removal.cause, removal.step, removal.is_early) == ("unused", "hide", False)
    assert "8 days" in removal.reason


def test_what_works_at_zero_uses_is_never_dropped():
    kept = [
        index({"u": 1}, use=NEVER, unique=True),
        index({"h": 1}, use=NEVER, unique=True, hidden=True),
        index({"t": 1}, use=NEVER, expireAfterSeconds=60),
        index({"hinted": 1}, use=NEVER),
    ]
    assert to_drop(orders(*kept), find({}, hint={"hinted": 1})) == {}


def test_before_the_period_is_over_only_an_index_that_queries_have_always_passed_over_is_named():
    collections = orders(
        index({"new": 1}, use=NEW), index({"rare": 1}, use=Use(1, ago(days=30), ago(days=6)))
    )
    assert to_drop(collections) == {}
    assert to_drop(collections, find({"x": 1}, last_at=ago(minutes=6))) == {}
    found = to_drop(collections, find({"x": 1}))
    assert [(name, r.is_early, r.watched_seconds) for name, r in found.items()] == [("new_1", True, 300)]


def test_an_index_that_was_built_for_a_shape_is_not_unused():
    assert to_drop(orders(index({"a": 1}, use=NEVER)), find({"a": 1})) == {}


def test_an_index_that_its_shape_has_left_is_replaced():
    old, new = index({"r": 1}, use=Use(9, ago(days=30), ago(minutes=5))), index({"e": 1, "r": 1})
    moved = find({"e": 1, "r": {"$gt": 1}}, plans=("IXSCAN { r: 1 }", "IXSCAN { e: 1, r: 1 }"))
    removal = to_drop(orders(old, new), moved)["r_1"]
    assert (removal.cause, removal.instead, removal.is_early) == ("replaced", new.name, True)
    assert to_drop(orders(index({"r": 1}), new), moved) == {}


def test_nothing_is_unused_while_a_member_cannot_be_asked():
    assert to_drop(orders(index({"a": 1}, use=NEVER)), is_complete=False) == {}


@pytest.mark.parametrize(("seconds", "step"), [(WEEK - 1, "wait"), (WEEK, "drop")])
def test_a_hidden_index_is_dropped_after_the_period(seconds, step):
    hidden = index({"a": 1}, use=Use(0, ago(days=30), None, ago(seconds=seconds)), hidden=True)
    assert to_drop(orders(hidden))["a_1"].step == step
    assert to_drop(orders(hidden), find({"a": 1})) == {}


def test_unhiding_begins_the_watch_anew():
    unhidden = index({"a": 1}, use=Use(0, ago(days=30), None, ago(hours=1)))
    assert to_drop(orders(unhidden), find({"x": 1})) == {}


TEXT, PLACE = {"_fts": "text", "_ftsx": 1}, {"place": "2dsphere"}
JOIN = {"$lookup": {"from": "orders", "localField": "_id", "foreignField": "user", "as": "orders"}}


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize(
    ("keys", "shape"),
    [
        (TEXT, find({"$text": {"$search": "x"}}, plans=())),
        (PLACE, find({"place": {"$near": {}}}, plans=())),
        (PLACE, aggregate({"$geoNear": {}})),
        (PLACE, find({"place": {"$geoWithin": {}}}, plans=('IXSCAN { place: "2dsphere" }',))),
        ({"a": 1}, find({}, plans=("DISTINCT_SCAN { a: 1 }",))),
        ({"a": 1}, find({"a": 1, "b": 1}, plans=("IXSCAN { a: 1 }",))),
    ],
)
def test_an_index_that_a_monthly_job_was_seen_to_need_stays(keys, shape, hidden):
    collections = orders(index(keys, "monthly", NEVER, hidden=hidden))
    assert list(to_drop(collections)) == ["monthly"]
    assert to_drop(collections, replace(shape, last_at=ago(days=20))) == {}


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, find({"a": 1, "b": 1})),
        ({}, find({}, plans=("DISTINCT_SCAN { a: 1 }", "COLLSCAN"))),
        (
            {"partialFilterExpression": {"b": 1}},
            find({"a": 1, "b": 1}, plans=("IXSCAN { a: 1 }", "COLLSCAN")),
        ),
    ],
)
def test_a_hidden_index_stays_while_a_shape_scans_for_want_of_it(options, shape):
    assert to_drop(orders(index({"a": 1}, use=NEVER, hidden=True, **options)), shape) == {}


def test_it_can_go_once_the_shape_has_a_better_one():
    collections = orders(index({"a": 1}, use=NEVER, hidden=True), index({"b": 1, "a": 1}))
    shape = find({"a": 1, "b": 1}, plans=("IXSCAN { a: 1 }", "COLLSCAN"))
    assert to_drop(collections, shape)["a_1"].step == "drop"


def test_of_two_indexes_on_a_place_the_one_that_searches_pass_over_can_go():
    collections = orders(index(PLACE), index({"a": 1} | PLACE, "other", NEVER))
    near = find({"place": {"$near": {}}}, plans=('GEO_NEAR_2DSPHERE { place: "2dsphere" }',))
    assert "$near fails without" in to_drop(collections, near)["other"].reason


@pytest.mark.parametrize(
    "stage", [JOIN, {"$facet": {"all": [JOIN]}}, {"$unionWith": {"coll": "guests", "pipeline": [JOIN]}}]
)
def test_a_join_keeps_its_index_though_only_the_joined_collection_is_looked_at(stage):
    joining = aggregate(stage)
    joining = replace(joining, shape=replace(joining.shape, collection="users"))
    assert to_drop(orders(index({"user": 1}, use=NEVER)), joining) == {}
