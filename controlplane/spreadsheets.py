"""CSV that a spreadsheet shows and does not run."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime

FORMULA_STARTS = ("=", "+", "-", "@")
# Where the comma is the decimal mark, a spreadsheet ignores the quotes, and begins a new cell after these.
_CELL_ENDS = re.compile(r"([;\n\r]+)")
# What a spreadsheet may drop from the start of a cell. Excel and LibreOffice drop every NUL.
_SKIPPED = re.compile(r'\A[\s"\0\ufeff]+')


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    return quoted(map(_cell, row) for row in rows)


def quoted(rows: Iterable[Iterable[str]]) -> str:
    """Returns CSV of the cells as they are."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def without_formulas(text: str) -> str:
    """Puts an apostrophe wherever a spreadsheet could begin a formula."""
    parts = _CELL_ENDS.split(text)
    parts[::2] = map(_escape_formula, parts[::2])
    return ("'" if text.startswith("\r") else "") + "".join(parts)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return without_formulas("" if value is None else str(value))


def _escape_formula(text: str) -> str:
    start = unicodedata.normalize("NFKC", _SKIPPED.sub("", text, count=1)[:1])
    return f"'{text}" if start.startswith(FORMULA_STARTS) or text.startswith("\t") else text
