"""Documents as the text of a file: Extended JSON, or CSV."""

import base64
import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from bson import Binary, Code, Decimal128, ObjectId

from controlplane import spreadsheets
from controlplane.refusals import Refusal
from controlplane.text import bare, one_line
from insights.console import exact
from provisioning.drivers.connections import Document

MAX_COLUMNS = 1000
# A header repeats the names around each field, and named columns can repeat a value. So one document
# could otherwise become gigabytes.
MAX_HEADER_CHARACTERS = 1_000_000
MAX_ROW_CHARACTERS = 50_000_000
# A spreadsheet keeps this many digits of a number, and zeroes the rest.
SPREADSHEET_DIGITS = 15

# A field's name, after those of the documents around it.
Path = tuple[str, ...]

# What a spreadsheet would turn into a number, a date, a time or a boolean.
_LOOKS_TYPED = re.compile(
    r"\s*+(?:[(.,$€£¥]*+\d[\d.,:/\s-]*+(?:e[+-]?\d++|[ap]m|[%)$€£¥])?|true|false)\s*+", re.IGNORECASE
)
# Such as "5 May 2024", or the gene MARCH1.
_LOOKS_DATED = re.compile(
    r"(?=\D*+\d)[\d.,/\s-]*+(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)[\d.,:/\s-]*+(?:[ap]m\s*+)?",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?:[^.\\]|\\.?)++", re.DOTALL)
_MISSING = object()


class Format(StrEnum):
    JSON = "json"
    JSON_LINES = "jsonl"
    CSV = "csv"

    @property
    def content_type(self) -> str:
        types = {
            "json": "application/json",
            "jsonl": "application/x-ndjson",
            "csv": "text/csv; charset=utf-8",
        }
        return types[self]


@dataclass(frozen=True)
class JsonFile:
    """An array with one document on each line, or else only the lines."""

    is_array: bool
    canonical: bool = False

    def head(self) -> str:
        return "[" if self.is_array else ""

    def entry(self, document: Document, is_first: bool) -> str:
        line = _json(exact.extended_json(document, True) if self.canonical else _readable(document))
        return f"{'' if is_first else ','}\n{line}" if self.is_array else f"{line}\n"

    def tail(self) -> str:
        return "\n]\n" if self.is_array else ""

    def broken_tail(self, notice: str) -> str:
        """Returns an ending that no JSON parser accepts."""
        return f"\n{notice}\n"


@dataclass(frozen=True)
class CsvFile:
    columns: dict[Path, None]
    # The user chose the columns, so other fields are left out on purpose.
    are_chosen: bool = False
    for_spreadsheets: bool = True

    def head(self) -> str:
        if not self.columns:
            return ""
        # Without it, Excel reads the file in the machine's legacy encoding.
        mark = "\N{BYTE ORDER MARK}" if self.for_spreadsheets else ""
        return mark + spreadsheets.quoted([[self._text(_header(path)) for path in self.columns]])

    def entry(self, document: Document, is_first: bool) -> str:
        if self.are_chosen:
            return self._row(_at(document, path) for path in self.columns)
        values = {}
        for path, value in _leaves(document):
            if path not in self.columns:
                cause = "A new field appeared after the header was written."
                raise Refusal("columns_changed", f"{cause} Export again, or name the columns.")
            values[path] = value
        return self._row(map(values.get, self.columns))

    def tail(self) -> str:
        return ""

    def broken_tail(self, notice: str) -> str:
        """Returns a last row whose quote is never closed, which a strict parser refuses."""
        return '"' + spreadsheets.without_formulas(notice.replace('"', "'"))

    def _row(self, values: Iterable[Any]) -> str:
        cells, size = [], 0
        for cell in map(self._cell, values):
            if (size := size + len(cell)) > MAX_ROW_CHARACTERS:
                cause = f"A row has more than {MAX_ROW_CHARACTERS:,} characters."
                raise Refusal("row_too_large", f"{cause} Name fewer columns, or export JSON.")
            cells.append(cell)
        return spreadsheets.quoted([cells])

    def _cell(self, value: Any) -> str:
        if value is None or value is _MISSING:
            return ""
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, int | float | Decimal128):
            return self._number(value)
        return self._text(_as_text(value))

    def _number(self, value: float | Decimal128) -> str:
        text = json.dumps(value) if isinstance(value, int | float) else str(value)
        # A double has no more precision than a spreadsheet's own numbers.
        digits = "" if isinstance(value, float) else re.sub(r"\D", "", text.partition("E")[0]).strip("0")
        is_kept = text[-1].isdigit() and len(digits) <= SPREADSHEET_DIGITS
        return text if is_kept else self._text(text)

    def _text(self, text: str) -> str:
        if not self.for_spreadsheets:
            return text
        is_converted = _LOOKS_TYPED.fullmatch(text) or _LOOKS_DATED.fullmatch(text)
        return spreadsheets.without_formulas(f"'{text}" if is_converted else text)


def columns_of(documents: Iterable[Document]) -> dict[Path, None]:
    """Returns every field that occurs, in the order of their first appearance, and siblings side by side."""
    columns: set[Path] = set()
    places: dict[Path, int] = {}
    characters = 0
    for document in documents:
        for path, _ in _leaves(document):
            if path not in columns:
                columns.add(path)
                characters += sum(map(len, path))
                _require_room(len(columns), characters)
                for start in _starts(path):
                    places.setdefault(start, len(places))
    return dict.fromkeys(sorted(columns, key=lambda path: [places[start] for start in _starts(path)]))


def _require_room(columns: int, characters: int) -> None:
    if columns > MAX_COLUMNS:
        cause = f"The result has more than {MAX_COLUMNS:,} different fields."
    elif characters > MAX_HEADER_CHARACTERS:
        cause = f"The names of the result's fields have more than {MAX_HEADER_CHARACTERS:,} characters."
    else:
        return
    raise Refusal("too_many_columns", f"{cause} Name the columns, or export JSON.", field="columns")


def named_columns(names: Iterable[str]) -> dict[Path, None]:
    paths = dict.fromkeys(_path(name) for name in names)
    if len(paths) > MAX_COLUMNS:
        raise Refusal("too_many_columns", f"Name at most {MAX_COLUMNS:,} columns.", field="columns")
    return paths


def names_in(typed: str) -> list[str]:
    """Splits a typed list of columns, or a pasted header row or JSON array."""
    names = re.split(r"[,;\t\r\n]", bare(typed).removeprefix("[").removesuffix("]"))
    return [name for name in (bare(name).strip('"') for name in names) if name]


def _path(name: str) -> Path:
    parts = _NAME.findall(name)
    if not parts or ".".join(parts) != name:
        cause = f"{one_line(name)[:80]!r} is not a field's name, such as total or address.city."
        raise Refusal("invalid_column", cause, field="columns")
    return tuple(re.sub(r"\\([.\\])", r"\1", part) for part in parts)


def _header(path: Path) -> str:
    """Joins the names with dots. A dot inside a name is escaped, so that two fields never share a header."""
    return ".".join(re.sub(r"([.\\])", r"\\\1", name) for name in path)


def _starts(path: Path) -> Iterator[Path]:
    return (path[:length] for length in range(1, len(path) + 1))


def _leaves(document: Document, around: Path = ()) -> Iterator[tuple[Path, Any]]:
    for name, value in document.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*around, name))
        else:
            yield (*around, name), value


def _at(value: Any, path: Path) -> Any:
    """Follows a path as MongoDB does: a number indexes an array, and a name reaches into each element."""
    if not path:
        return value
    if isinstance(value, dict):
        return _at(value.get(path[0], _MISSING), path[1:])
    if not isinstance(value, list):
        return _MISSING
    if re.fullmatch(r"[0-9]{1,9}", path[0]):
        return _at(value[int(path[0])], path[1:]) if int(path[0]) < len(value) else _MISSING
    return [found for inner in value if (found := _at(inner, path)) is not _MISSING]


def _as_text(value: Any) -> str:
    match value:
        case str() | ObjectId() if not isinstance(value, Code):
            return str(value)
        case datetime():
            return value.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case Binary(subtype=4) if len(value) == 16:
            return str(value.as_uuid())
        case bytes():
            return base64.b64encode(value).decode()
    return _json(_readable(value))


def _readable(value: Any) -> Any:
    """Returns canonical Extended JSON, but relaxed where that reads back as the same type."""
    kind = type(value)
    if kind in (str, int, bool) or value is None or (kind is float and math.isfinite(value)):
        return value
    if kind is dict:
        return {name: _readable(inner) for name, inner in value.items()}
    if kind is list:
        return [_readable(inner) for inner in value]
    return exact.extended_json(value, canonical=kind is not datetime)


_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
