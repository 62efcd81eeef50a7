import contextlib
import json
import uuid
from datetime import UTC, datetime

import bson
import pytest
from bson import Binary, Decimal128, Int64, MinKey, Regex, Timestamp, json_util
from bson.datetime_ms import DatetimeMS
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.refusals import Refusal
from insights.console import exact
from insights.console.printer import shell_text
from insights.console.syntax import (
    MAX_CHARACTERS,
    Call,
    Command,
    parse,
    parse_all,
    parse_document,
)
from tests.support.console_specimens import EVERY_TYPE, ID

DAY = datetime(2024, 1, 31, tzinfo=UTC)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "n": {"$gt": -1}}',
        "{name: 'Ada', n: {$gt: -1,},}",
        "{“name”: “Ada”, n: {\u2018$gt\u2019: \u22121}}",
        '{“name": „Ada“, n: {$gt: -1}}',
        '{name: "Ada”, n: {$gt: -1}}',
        "\ufeff{\u00a0name:\u202f`Ada`,\u200b\r\n\tn: {$gt: -1}};\r\n",
        "{ // who\r name: 'Ada', /* how\n many */ n: {$gt: -1} }",
        "name: 'Ada', n: {$gt: -1}",
        """'{"name": "Ada", "n": {"$gt": -1}}'""",
        "```js\n{name: 'A\\x64\\u0061', n: {$gt: -1}}\n```",
    ],
)
def test_pasted_forms_mean_the_same(text):
    assert parse_document(text) == {"name": "Ada", "n": {"$gt": -1}}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (f'ObjectId("{ID}")', ID),
        (f"new ObjectID(' {str(ID).upper()} ')", ID),
        (f'{{"$oid": "{ID}"}}', ID),
        ('ISODate("2024-01-31")', DAY),
        ('new Date("2024-01-31T01:00:00+01:00")', DAY),
        ("ISODate(“2024-01-31 00:00”)", DAY),
        ("ISODate('2024-01-31 00:00 UTC')", DAY),
        ("new Date(2024, 0, 31)", DAY),
        ("new Date(1706659200000)", DAY),
        ('{$date: "2024-01-31T00:00:00Z"}', DAY),
        ('{$date: {$numberLong: "-99999999999999999"}}', DatetimeMS(-99999999999999999)),
        ("NumberLong(9007199254740993)", Int64(9007199254740993)),
        ('Long("5")', Int64(5)),
        ("NumberInt('5')", 5),
        ("3000000000", Int64(3000000000)),
        ("[5.0, .5, 5., 1e3, 0x10, +1, Double(2)]", [5.0, 0.5, 5.0, 1000.0, 16, 1, 2.0]),
        ("NumberDecimal(9.90)", Decimal128("9.90")),
        ('UUID("00000000-0000-0000-0000-000000000007")', Binary.from_uuid(uuid.UUID(int=7))),
        (
            '[BinData(128, "YQ=="), {$binary: "YQ==", $type: "80"}, HexData(128, "61")]',
            [Binary(b"a", 128)] * 3,
        ),
        ("[Timestamp(5, 6), Timestamp({t: 5, i: 6})]", [Timestamp(5, 6)] * 2),
        ("[MinKey, MinKey(), True, None]", [MinKey(), MinKey(), True, None]),
        (r"/^a[/,]\/\d{2}/gi", Regex(r"^a[/,]\/\d{2}", "i")),
        (
            '{$regex: "^a", $options: "i", $type: "string"}',
            {"$regex": "^a", "$options": "i", "$type": "string"},
        ),
        ("{a.b.0: 1, new: 2, größe: 3, 5: 4}", {"a.b.0": 1, "new": 2, "größe": 3, "5": 4}),
        ('["say “hi”, it\u2019s\u00a0// ok"]', ["say “hi”, it\u2019s\u00a0// ok"]),
        ('[\u2018it\u2019s\u2019, “say “hi” now”, “a "b" c”]', ["it\u2019s", "say “hi” now", 'a "b" c']),
        (r'"\ud83d\ude00\u{1F600}"', "😀😀"),
    ],
)
def test_values_have_the_type_that_was_written(text, value):
    assert bson.encode({"v": parse(text)}) == bson.encode({"v": value})


@pytest.mark.parametrize(
    ("text", "collection"),
    [
        ("db.orders.find({a: 1}).limit(5);", "orders"),
        ("rs0 [direct: primary] shop> db.fs.files\n  .find({a: 1})\n  .limit(5)", "fs.files"),
        ('db.getCollection("my orders").find({a: 1}).limit(5)', "my orders"),
        ("db['my-orders'].find({a: 1},).limit(5)", "my-orders"),
        ("db.logs2024.find({a: 1}).limit(5)", "logs2024"),
    ],
)
def test_a_whole_command(text, collection):
    assert parse_all(text) == Command(collection, [Call("find", [{"a": 1}]), Call("limit", [5])])


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("{a: 1,\r\n b: 2 c: 3}", (2, 7), "a comma is missing before c"),
        ("{a: “x” b: “y”}", (1, 9), "a comma is missing before b"),
        ("{a: {$gt: 1}", (1, 1), "never closed"),
        ("{a: [1}", (1, 7), "] should come before"),
        ("{a: 1}}", (1, 7), "closes nothing"),
        ("{a: }", (1, 5), "a value should come"),
        ("{a 1}", (1, 4), "a colon should follow"),
        ("{a: 'x}", (1, 5), "not closed"),
        ("{a: /x}", (1, 5), "regular expression is not closed"),
        ("{a: /x/q}", (1, 5), "q is not a flag"),
        ("{a: paid}", (1, 5), "Text needs quotes"),
        ("{a: 010}", (1, 5), "begins with 0"),
        (f"{{a: {ID}}}", (1, 5), "Write ObjectId"),
        ("{a: ObjectId('12')}", (1, 5), "24 hexadecimal digits"),
        ("{a: new Date('01/02/2024')}", (1, 9), "year first"),
        ("{a: new Date('1706011200000')}", (1, 9), "without quotes"),
        ("{a: ISODate('2024-02-30')}", (1, 5), "a real date"),
        ("{a: NumberInt(3000000000)}", (1, 5), "whole number"),
        ("{a: NumberLong(9223372036854775808)}", (1, 5), "whole number"),
        ("{a: BinData(0)}", (1, 5), "wrong number of arguments"),
        ("{a: {$oid: 5}}", (1, 5), "text in quotes"),
        ("{a: {$date: 1, b: 1}}", (1, 5), "stands alone"),
        ("{a: 1, 'a': 2}", (1, 8), "given twice"),
        ("{a: 60 * 60}", (1, 8), "nothing is evaluated"),
        ("{a: require('fs')}", (1, 5), "nothing is evaluated"),
        ("{a: new Date().getTime()}", (1, 9), "evaluated"),
        ("{$where: function() { return 1 }}", (1, 21), "functions are not evaluated"),
        ("{a: `${b}`}", (1, 5), "nothing is evaluated"),
        ("a = 1", (1, 3), "Compare as in"),
        (r"{a: '\ud800'}", (1, 5), "surrogate"),
        (r"{'a\0': 1}", (1, 2), "NUL"),
        ("{a: BSONValue(3, '0500000000')}", (1, 5), "BSON type"),
        ("db.a.find(); db.b.find()", (1, 14), "one query"),
        ("db.dropDatabase()", (1, 1), "db.COLLECTION.find"),
        pytest.param("```" + "a" * 190_000, (1, 3), "not closed", id="long"),
        pytest.param("[" * 50_000, (1, 101), "more than 100 levels", id="deep"),
    ],
)
def test_a_mistake_gets_its_place_and_cause(text, place, cause):
    with pytest.raises(Refusal) as raised:
        parse_all(text, "filter")
    assert str(raised.value).startswith("Line {}, column {}: ".format(*place))
    assert cause in str(raised.value)
    assert (raised.value.code, raised.value.field) == ("syntax", "filter")


def test_the_limits_are_inclusive():
    assert shell_text(parse("{a: " * 100 + "1" + "}" * 100)).count("{") == 100
    assert len(parse(f"'{'x' * (MAX_CHARACTERS - 2)}'")) == MAX_CHARACTERS - 2
    with pytest.raises(Refusal, match="limit is 200,000"):
        parse(" " * MAX_CHARACTERS + "1")


@pytest.mark.parametrize("pretty", [False, True])
def test_every_type_comes_back_byte_for_byte(pretty):
    stored = exact.encode(EVERY_TYPE)
    assert exact.encode(parse(shell_text(exact.decode(stored), pretty=pretty))) == stored


def test_canonical_extended_json_is_read_back():
    lossy = ("lookalikes", "not utf-8", "odd numbers")
    stored = exact.encode({name: value for name, value in EVERY_TYPE.items() if name not in lossy})
    assert exact.encode(parse(json.dumps(exact.extended_json(exact.decode(stored), True)))) == stored


names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5)
scalars = st.one_of(
    st.text(st.characters(codec="utf-8")),
    st.floats(),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-(2**63), 2**63 - 1).map(DatetimeMS),
    st.binary(min_size=16, max_size=16).map(Decimal128.from_bid),
    st.builds(Binary, st.binary(), st.sampled_from([0, 1, 2, 5, 128])),
    st.builds(Regex, st.text("a/\\[]*\n “"), st.sampled_from(["", "i", "msx"])),
)
keys = names | st.sampled_from(["$date", "$ref", "$id", "$oid", "_id"])
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8)


@seeded
@given(values)
def test_any_value_comes_back_byte_for_byte(value):
    stored = bson.encode({"v": value})
    assert exact.encode(parse(shell_text(exact.decode(stored), pretty=True))) == stored


@seeded
@given(st.dictionaries(st.text("abc"), st.text() | st.integers(-(2**63), 2**63 - 1) | st.binary()))
def test_what_pymongo_writes_as_extended_json_is_read(document):
    assert parse(json_util.dumps(document, json_options=json_util.CANONICAL_JSON_OPTIONS)) == document


PIECES = [
    *"{}[](),:;'\"“”/\\.- \n1a",
    "new ",
    "db",
    ".find",
    "Date",
    "UUID",
    "Code",
    "Object",
    "$date",
    "$binary",
]


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_value_that_can_be_sent_or_a_refusal(text):
    with contextlib.suppress(Refusal):
        assert bson.is_valid(exact.encode({"v": parse(text)}))
