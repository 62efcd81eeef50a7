import csv
import io
import tracemalloc
import uuid
from datetime import UTC, datetime

import pytest
from bson import Binary, Decimal128, Int64, ObjectId

from controlplane.refusals import Refusal
from insights.console import exact, formats
from insights.console.formats import CsvFile, JsonFile
from tests.support.console_specimens import EVERY_TYPE, ID


def table(documents, names=(), **options):
    columns = formats.named_columns(names) or formats.columns_of(documents)
    file = CsvFile(columns, bool(names), **options)
    text = file.head() + "".join(file.entry(document, False) for document in documents)
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), strict=True))


def cell(value, **options):
    return table([{"a": value}], **options)[1][0]


def test_a_late_field_gets_a_column_beside_its_siblings():
    documents = [{"to": {"city": "Oslo"}, "n": 1}, {"n": 2, "to": None}, {"late": {}, "to": {"zip": "N-1"}}]
    assert table(documents) == [
        ["to", "to.city", "to.zip", "n", "late"],
        ["", "Oslo", "", "1", ""],
        ["", "", "", "2", ""],
        ["", "", "N-1", "", "{}"],
    ]


def test_a_dot_in_a_name_is_told_from_nesting_and_the_header_can_be_named_again():
    documents = [{"a.b": 1, "a": {"b": 2}, "a\\": {"b": 3}}]
    assert table(documents) == [["a\\.b", "a.b", "a\\\\.b"], ["1", "2", "3"]]
    assert table(documents, table(documents)[0]) == table(documents)


def test_named_columns_reach_into_documents_and_arrays():
    order = {"to": {"city": "Oslo"}, "items": [{"sku": "a"}, {}, {"sku": "b"}], "other": 1}
    names = ["to", "items.sku", "items.2.sku", "items.9", "to.city.x", "none"]
    assert table([order], names) == [names, ['{"city":"Oslo"}', '["a","b"]', "b", "", "", ""]]


@pytest.mark.parametrize(
    "typed",
    [
        "_id,to.city",
        " _id , to.city,\r\n",
        '\ufeff"_id","to.city"',
        "[“_id”,\u00a0“to.city”]",
        "_id\tto.city",
    ],
)
def test_columns_are_read_as_people_paste_them(typed):
    assert formats.names_in(typed) == ["_id", "to.city"]


@pytest.mark.parametrize("name", ["", ".a", "a..b", "a."])
def test_a_column_that_is_no_name_is_refused(name):
    with pytest.raises(Refusal, match="is not a field's name"):
        formats.named_columns([name])


def test_fields_that_are_named_by_data_do_not_fill_the_memory():
    with pytest.raises(Refusal, match="more than 1,000 different fields"):
        formats.columns_of({f"user{number}": 1} for number in range(10**9))


@pytest.mark.parametrize(
    "text",
    [
        *("=1+1", "+47 22 33", "-x", "@a", " =1", "\uff1d1"),
        *("00123", "1e5", "1,5", ".5", "5%", "$5", "(5)", "1-2", "2024-01-31", "9:30 pm", "TRUE", " 5 "),
        *("MARCH1", "5 May 2024", "Jan 5, 2024 9:30 pm", "1-dec"),
    ],
)
def test_text_stays_text_in_a_spreadsheet_also_in_a_header(text):
    header = text.replace(".", "")
    assert table([{header: text}]) == [[f"'{header}"], [f"'{text}"]]
    assert table([{header: text}], for_spreadsheets=False) == [[header], [text]]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        *((-5, "-5"), (-1.5, "-1.5"), (0.1 + 0.2, "0.30000000000000004"), (Int64(7), "7"), (True, "true")),
        *((Decimal128("-9.90"), "-9.90"), (Int64(2**62), f"'{2**62}"), (float("-inf"), "'-Infinity")),
        *((ID, str(ID)), (ObjectId("1" * 22 + "e5"), "'" + "1" * 22 + "e5")),
        (datetime(2024, 1, 31, 9, 30, tzinfo=UTC), "2024-01-31T09:30:00.000Z"),
        (Binary.from_uuid(uuid.UUID(int=15)), "00000000-0000-0000-0000-00000000000f"),
        *(("May", "May"), ("5 Market", "5 Market")),
        *((b"a", "YQ=="), ([1, "a;=1"], '[1,"a;\'=1"]'), ('Zoë, "5 St"\nOslo', 'Zoë, "5 St"\nOslo')),
    ],
)
def test_a_value_is_written_as_a_spreadsheet_keeps_it(value, shown):
    assert cell(value) == shown


def test_every_type_has_a_cell():
    document = exact.decode(exact.encode(EVERY_TYPE))
    values = [one for value in document.values() for one in (value if isinstance(value, list) else [value])]
    _, *rows = table([{"a": value} for value in values], ["a"])
    assert [value for value, row in zip(values, rows, strict=True) if row == [""]] == [None]


def test_json_names_a_type_only_where_it_would_be_lost():
    document = {"n": [1, Int64(1), 1.0, float("nan")], "at": datetime(2024, 1, 31, tzinfo=UTC), "s": "=é"}
    assert JsonFile(False).entry(document, True) == (
        '{"n":[1,{"$numberLong":"1"},1.0,{"$numberDouble":"NaN"}],'
        '"at":{"$date":"2024-01-31T00:00:00Z"},"s":"=é"}\n'
    )


def test_a_long_name_is_not_repeated_into_a_huge_header():
    with pytest.raises(Refusal, match="more than 1,000,000 characters"):
        formats.columns_of([{"n" * 10_000: {str(number): 1 for number in range(101)}}])


def test_columns_that_overlap_do_not_repeat_a_value_into_a_huge_row(monkeypatch):
    monkeypatch.setattr(formats, "MAX_ROW_CHARACTERS", 250)
    document = {"a": {"b": {"c": "x" * 100}}}
    assert len(table([document], ["a", "a.b"])) == 2
    with pytest.raises(Refusal, match="Name fewer columns"):
        table([document], ["a", "a.b", "a.b.c"])


def test_a_document_is_not_held_once_for_each_level_of_nesting():
    document = {"text": "x" * 10**6, "old": exact.Verbatim(exact.UNDEFINED)}
    for _ in range(25):
        document = {"in": [document]}
    raw = exact.encode(document)
    tracemalloc.start()
    decoded, peak = exact.decode(raw), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert decoded == document
    assert peak < 10 * len(raw)
