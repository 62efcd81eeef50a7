import pytest

from insights.advice.rules.indexes import Use
from tests.insights.advice.made import WEEK, ago, find, index, orders, to_drop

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
        index({"shard": 1}, use=NEVER),
        index({"hinted": 1}, use=NEVER),
    ]
    assert to_drop(orders(*kept, shard_key=("shard",)), find({}, hint={"hinted": 1})) == {}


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
