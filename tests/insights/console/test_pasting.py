"""Commands as they arrive from a terminal."""

import time
from datetime import UTC, datetime

import pytest

from controlplane.refusals import Refusal
from insights.console.queries import query_of
from insights.console.syntax import parse

LINES = ["db.orders.find({", "  a: 'x | y ... z'", "})", ".limit(5)"]
CLEAN = "\n".join(LINES)


def marked(mark, prompt="shop> "):
    return prompt + f"\n{mark}".join(LINES)


@pytest.mark.parametrize(
    "text",
    [
        marked("... "),
        marked("| "),
        marked("..... "),
        marked("... ... ", "rs0:PRIMARY> "),
        marked("…\u00a0"),
        marked("... ", ""),
        marked("| ", "Atlas atlas-x1-shard-0 [primary] shop> ").replace("\n", "\r\n"),
        marked("    ... ", "    shop> "),
        f"\n{marked('... ')}\n...\n\nshop> ",
        f"```\n{marked('| ')}\n```",
        f"use shop\n{CLEAN}",
        f"use shop; {CLEAN}",
        "rs0 [primary] test> use shop\nswitched to db shop\nshop> ".replace(" ", "\u00a0") + CLEAN,
        f"test> use shop\nswitched to db shop\n{marked('... ')}",
        f"shop> use shop\nalready on db shop\n\nshop> {CLEAN}",
        f"test> use shop\n{marked('| ', '| ')}",
        f"/* global use, db */\n// Select the database.\nuse('shop');\n\n// Search.\n{CLEAN};",
    ],
)
def test_what_the_shell_adds_makes_no_difference(text):
    query = query_of(filter=text)
    assert (query.collection, query.options) == ("orders", {"filter": {"a": "x | y ... z"}, "limit": 5})
    assert query.caution("shop") is None


def test_a_use_of_another_database_is_pointed_out():
    assert "the console stays in shop" in query_of(filter=f"use staging\n{CLEAN}").caution("shop")


def test_text_that_looks_like_the_shells_stays_text():
    assert parse("{a: `x\n| b\n... c`}") == {"a": "x\n| b\n... c"}
    assert parse("{a: `x)\nshop> `, use: 1}") == {"a": "x)\nshop> ", "use": 1}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{\n  a: 1,\n  ...\n}", "Line 3, column 3: these dots stand for something that was left out"),
        ("{a: 1,\n  ... }", "left out"),
        ("{a: 1,\n...}", "left out"),
        (f"{marked('| ')}\n[ {{ _id: 1 }} ]", "without its output"),
        ("test> use shop\nshop> db.a.find({\n... a: paid })", "Line 3, column 8: paid is not a value"),
        ("db.a.find({\n... a: `x\n... y`})", "Write its line breaks as"),
        ("use shop", "should follow this use"),
        ("test> use shop\nshop> show collections", "should follow this use"),
        ("{a: new Date(2024, 12, 1)}", "December is 11"),
    ],
)
def test_a_mistake_keeps_its_place_and_cause(text, said):
    with pytest.raises(Refusal, match=said):
        query_of("orders", filter=text)


@pytest.mark.parametrize(("year", "meant"), [(0, 1900), (99, 1999), (100, 100), (2024, 2024)])
def test_a_short_year_is_read_as_in_the_shell(year, meant):
    assert parse(f"new Date({year}, 0, 1)") == datetime(meant, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("piece", [" ", "\n", "/*", "/**/", ")\n", ") ", ".", "\n| ", "use a\n", "a>"])
def test_long_text_is_read_in_linear_time(piece):
    began = time.process_time()
    with pytest.raises(Refusal):
        parse(piece * (190_000 // len(piece)) + "?")
    assert time.process_time() - began < 3
