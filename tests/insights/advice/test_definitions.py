import pytest

from controlplane.refusals import Refusal
from insights.indexes.definitions import definition


@pytest.mark.parametrize(
    "keys",
    [
        [["a", 1], ["b.c", -1]],
        [["a", "ASC"], ["b.c", " -1 "]],
        {"a": 1.0, "b.c": -1},
        " {a: 1, \u201cb.c\u201d: -1,} ",
        "a: 1, 'b.c': 'desc'",
        ' [["a", 1], ["b.c", -1]]',
    ],
)
def test_keys_are_taken_as_sent_or_typed(keys):
    assert definition(keys).keys == (("a", 1), ("b.c", -1))


@pytest.mark.parametrize("keys", ["a, 'b'", "a\r\nb\n"])
def test_a_list_of_names_ascends(keys):
    assert definition(keys).usual_name == "a_1_b_1"


@pytest.mark.parametrize(
    "keys", ["a b", "a; b", "a, -b", "a asc, b desc", "a, 1", "a=1", "a_1_b_-1", "(a, b)", '[("a", 1)]']
)
def test_keys_in_another_notation_are_never_taken_for_names(keys):
    with pytest.raises(Refusal) as refused:
        definition(keys)
    assert refused.value.field == "keys"


@pytest.mark.parametrize(
    ("given", "field", "cause"),
    [
        ({"keys": []}, "keys", "1 to 32 fields"),
        ({"keys": {f"f{n}": 1 for n in range(33)}}, "keys", "1 to 32 fields"),
        ({"keys": ["a"]}, "keys", "pairs"),
        ({"keys": 7}, "keys", "document"),
        ({"keys": [["a", 1], ["a", -1]]}, "keys", "only once"),
        ({"keys": [["a", True]]}, "keys", "direction of a"),
        ({"keys": [["a", 0]]}, "keys", "direction of a"),
        ({"keys": [["a..b", 1]]}, "keys", "not a field's path"),
        ({"keys": [["a\0", 1]]}, "keys", "printable"),
        ({"keys": "{a: 1"}, "keys", "column"),
        ({"keys": "a", "name": "*"}, "name", "is not *"),
        ({"keys": "{a: 'hashed'}", "unique": True}, "unique", "cannot be unique"),
        ({"keys": "a", "sparse": True, "partial_filter": "{a: 1}"}, "sparse", "not both"),
        ({"keys": "a, b", "expire_after_seconds": 0}, "expire_after_seconds", "one field"),
        ({"keys": "a", "expire_after_seconds": -1}, "expire_after_seconds", "0 to"),
        ({"keys": "a", "weights": {"a": 2}}, "weights", "only for a text index"),
        ({"keys": "{a: 'text'}", "weights": {"a": "2"}}, "weights", "from 1 to"),
        ({"keys": "a", "wildcard_projection": {"a": 1}}, "wildcard_projection", "wildcard index"),
        ({"keys": "a", "collation": {"strength": 2}}, "collation", "locale"),
    ],
)
def test_a_mistake_names_its_field_and_cause(given, field, cause):
    with pytest.raises(Refusal) as refused:
        definition(**given)
    assert refused.value.field == field
    assert cause in str(refused.value)
