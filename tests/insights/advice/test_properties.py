"""Random collections and workloads, from fixed seeds."""

from dataclasses import replace
from random import Random

import pytest

from insights.advice.rules.additions import additions
from insights.advice.rules.indexes import Use
from insights.advice.rules.needs import needs_of, serves
from tests.support.advice.made import BUSY, NOW, ago, find, index, orders, to_drop

FIELDS = "abcde"
PREDICATES = [1, 1, 1, None, {"$in": [1, 2]}, {"$gt": 1}, {"$gt": 1}, {"$exists": True}]
OPTIONS = [{}] * 6 + [{"unique": True}, {"sparse": True}, {"hidden": True}, {"expireAfterSeconds": 1}]
USES = [BUSY, Use(0, ago(days=30)), Use(0, ago(minutes=1)), Use(3, ago(days=30), ago(days=1))]
SEEDS = range(400)


def keys(random, most):
    return {name: random.choice([1, -1]) for name in random.sample(FIELDS, random.randint(1, most))}


def scene(seed):
    random = Random(seed)
    indexes = [
        index(keys(random, 3), f"i{number}", random.choice(USES), **random.choice(OPTIONS))
        for number in range(random.randint(0, 12))
    ]
    shapes = []
    for _ in range(random.randint(1, 6)):
        condition = {name: random.choice(PREDICATES) for name in random.sample(FIELDS, random.randint(1, 3))}
        plans = tuple(f"IXSCAN {one.pattern}" for one in random.sample(indexes, min(len(indexes), 2)))
        shapes.append(find(condition, keys(random, 2) if random.random() < 0.5 else None, plans=plans))
    return orders(*indexes, arrays=frozenset(random.sample(FIELDS, random.choice([0, 0, 2])))), shapes


def with_indexes(collections, indexes):
    return {"orders": replace(collections["orders"], indexes=tuple(indexes))}


def follow_additions(collections, shapes):
    found = additions(collections, shapes)
    shown = {addition.hidden for addition in found}
    old = [replace(i, options={}) if i.name in shown else i for i in collections["orders"].indexes]
    new = [index(dict(addition.keys), use=Use(0, NOW)) for addition in found if not addition.hidden]
    return with_indexes(collections, old + new)


def served(collections, shapes):
    visible = [one for one in collections["orders"].indexes if not one.is_hidden]
    needs = [need for slow in shapes for need in needs_of(slow, collections)]
    return [any(serves(one, need) for one in visible) for need in needs]


@pytest.fixture(scope="module")
def scenes():
    return [(seed, *scene(seed)) for seed in SEEDS]


def test_the_scenes_call_for_every_kind_of_advice(scenes):
    causes = {r.cause for _, collections, shapes in scenes for r in to_drop(collections, *shapes).values()}
    added = [addition for _, collections, shapes in scenes for addition in additions(collections, shapes)]
    assert causes == {"duplicate", "prefix", "unused", "replaced", "hidden"}
    assert any(addition.hidden for addition in added)
    assert any(len(addition.shapes) > 2 for addition in added)


def test_following_the_advice_serves_every_shape_and_is_not_undone_by_the_next(scenes):
    for seed, collections, shapes in scenes:
        after = follow_additions(collections, shapes)
        assert all(served(after, shapes)), seed
        dropped = to_drop(after, *shapes)
        left = with_indexes(after, [one for one in after["orders"].indexes if one.name not in dropped])
        assert additions(left, shapes) == [], seed


def test_no_advised_index_exists_begins_another_or_has_two_arrays(scenes):
    for seed, collections, shapes in scenes:
        own = collections["orders"]
        advised = [addition.keys for addition in additions(collections, shapes) if not addition.hidden]
        assert not {one.keys for one in own.indexes if not one.is_sparse} & set(advised), seed
        assert not any(a is not b and b[: len(a)] == a for a in advised for b in advised), seed
        assert all(len(own.arrays & dict(one).keys()) <= 1 for one in advised), seed


def test_dropping_all_that_is_advised_loses_nothing(scenes):
    for seed, collections, shapes in scenes:
        dropped = to_drop(collections, *shapes)
        left = [one for one in collections["orders"].indexes if one.name not in dropped]
        assert served(with_indexes(collections, left), shapes) == served(collections, shapes), seed
        for removal in dropped.values():
            assert not removal.index.is_unique, seed
            assert not removal.index.is_ttl, seed
            assert removal.instead in {"", *(one.name for one in left if not one.is_hidden)}, seed
            assert removal.step == "hide" or removal.index.is_hidden, seed


def test_the_order_of_the_shapes_does_not_matter(scenes):
    for seed, collections, shapes in scenes:
        one, other = ([a.keys for a in additions(collections, order)] for order in (shapes, shapes[::-1]))
        assert one == other, seed
