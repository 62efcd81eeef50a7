"""CSV that a spreadsheet shows and does not run."""

import csv
import io
import unicodedata
from collections.abc import Iterable
from datetime import datetime

FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    first, *rest = ("" if value is None else str(value)).split(";")
    # Where the comma is the decimal mark, a spreadsheet begins a new cell at each semicolon.
    return ";".join(map(_escape_formula, [first, *rest]))


def _escape_formula(text: str) -> str:
    start = unicodedata.normalize("NFKC", text).lstrip().lstrip('"')
    return f"'{text}" if start.startswith(FORMULA_STARTS) or text.startswith(("\t", "\r")) else text
