from dataclasses import replace

import pytest
from bson import Regex

from insights.advice.rules.figures import Figures
from insights.advice.rules.notes import Traffic, beyond_indexes, warnings
from tests.support.advice.made import WASTEFUL, aggregate, find, index, orders

GROUP = {"$group": {"_id": "$a"}}


@pytest.mark.parametrize(
    ("shape", "topics"),
    [
        (find({"at": {"$gt": 1}}, {"score": -1}), ["time_buckets"]),
        (find({"at": {"$gt": 1}}, {"at": -1}), []),
        (find({"at": {"$gt": 1}}, {"score": -1}, figures=Figures(count=1)), []),
        (find({"$or": [{"a": 1}, {"name": Regex("smith")}]}), ["unanchored_regex"]),
        (find({"name": Regex("^smith", "i")}), ["unanchored_regex"]),
        (find({"name": Regex("^smith")}), []),
        (aggregate(GROUP, figures=replace(WASTEFUL, repeats=9)), ["repeated_aggregation"]),
        (aggregate(GROUP), []),
        (aggregate(GROUP, figures=Figures(count=10, millis=10, documents_examined=50, repeats=9)), []),
    ],
)
def test_where_no_index_helps(shape, topics):
    assert [note.topic for note in beyond_indexes(orders(), [shape], None)] == topics


@pytest.mark.parametrize(
    ("traffic", "advised"),
    [
        (Traffic(500, 20, [1, 0]), True),
        (Traffic(500, 400, [1, 0]), False),
        (Traffic(500, 20, [200, 0]), False),
        (Traffic(5, 0, [0, 0]), False),
        (Traffic(500, 20, []), False),
    ],
)
def test_read_preference(traffic, advised):
    assert [note.topic for note in beyond_indexes({}, [], traffic)] == ["read_preference"] * advised


@pytest.mark.parametrize(
    ("count", "cache", "topics"),
    [(14, 1400, []), (15, None, ["too_many_indexes"]), (14, 1399, ["indexes_outgrow_memory"])],
)
def test_warnings(count, cache, topics):
    collections = orders(*(index({f"f{number}": 1}, size=100) for number in range(count)))
    assert [note.topic for note in warnings(list(collections.values()), cache)] == topics
