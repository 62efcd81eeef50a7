"""Values as shell text, which reads back as the same values of the same types."""

import base64
import json
import math
import re
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from bson import Binary, Code, DBRef, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

from insights.console import exact
from insights.console.exact import Verbatim
from insights.console.literals import WRAPPERS

WIDTH = 72
_BARE_NAME = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)
_BARE_PATTERN = re.compile(r"(?!\*)(?:[^/\\\[]|\\.|\[(?:[^\]\\]|\\.)*+\])++")
_FLAGS = {"i": re.I, "l": re.L, "m": re.M, "s": re.S, "u": re.U, "x": re.X}


def shell_text(value: Any, *, pretty: bool = False) -> str:
    """Format a value as shell text on one line; with `pretty`, on several where it does not fit."""
    return _text(value, "" if pretty else None)


def _text(value: Any, indent: str | None) -> str:
    deeper = None if indent is None else indent + "  "
    if isinstance(value, DBRef):
        value = value.as_doc()
    if isinstance(value, Mapping):
        text = _joined(
            "{}", [f"{_name(name)}: {_text(inner, deeper)}" for name, inner in value.items()], indent
        )
        # A field that is really named $date or $oid must not be read back as Extended JSON.
        return text if WRAPPERS.keys().isdisjoint(value) else f"Object({text})"
    if isinstance(value, list | tuple):
        return _joined("[]", [_text(inner, deeper) for inner in value], indent)
    return _scalar(value)


def _joined(brackets: str, parts: list[str], indent: str | None) -> str:
    line = ", ".join(parts)
    if indent is None or not parts or (len(indent) + len(line) <= WIDTH and "\n" not in line):
        return f"{brackets[0]}{line}{brackets[1]}"
    lines = ",\n".join(f"{indent}  {part}" for part in parts)
    return f"{brackets[0]}\n{lines}\n{indent}{brackets[1]}"


def _name(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else _quoted(name)


def _quoted(text: str) -> str:
    """Quote a string, escaping invisible characters so that people notice them and browsers keep them."""
    quoted = json.dumps(text, ensure_ascii=False)
    if quoted.isprintable():
        return quoted
    return "".join(sign if sign.isprintable() else _escaped(sign) for sign in quoted)


def _escaped(sign: str) -> str:
    return f"\\u{ord(sign):04x}" if ord(sign) <= 0xFFFF else json.dumps(sign)[1:-1]


def _scalar(value: Any) -> str:
    match value:
        case Code(scope=None):
            return f"Code({_quoted(value)})"
        case Code():
            return f"Code({_quoted(value)}, {shell_text(value.scope)})"
        case str():
            return _quoted(value)
        case Int64():
            return f'NumberLong("{int(value)}")'
        case float() if math.isnan(value):
            return _unless_changed(value, math.nan, "NaN")
        case None | bool() | int() | float():
            return json.dumps(value)
        case ObjectId():
            return f'ObjectId("{value}")'
        case datetime():
            moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
            return f'ISODate("{moment.isoformat(timespec="milliseconds")}Z")'
        case DatetimeMS():
            return f"new Date({int(value)})"
        case Decimal128():
            return _decimal(value)
        case uuid.UUID():
            return f'UUID("{value}")'
        case Binary(subtype=4) if len(value) == 16:
            return f'UUID("{value.as_uuid()}")'
        case bytes():
            return f'BinData({getattr(value, "subtype", 0)}, "{base64.b64encode(value).decode()}")'
        case Regex() | re.Pattern():
            return _regex(value.pattern, "".join(flag for flag, bit in _FLAGS.items() if value.flags & bit))
        case Timestamp():
            return f"Timestamp({{t: {value.time}, i: {value.inc}}})"
        case MinKey() | MaxKey():
            return f"{type(value).__name__}()"
        case Verbatim():
            return _verbatim(value)
    raise TypeError(f"{type(value).__name__} is not a BSON type")


def _decimal(value: Decimal128) -> str:
    try:
        return _unless_changed(value, Decimal128(str(value)), f'NumberDecimal("{value}")')
    except ArithmeticError:
        return _verbatim(Verbatim(19, value.bid))


def _unless_changed(value: Any, read_back: Any, text: str) -> str:
    """Return `text` if it reads back as the same bytes, else the raw form.

    A NaN has bits that its name omits.
    """
    stored = exact.encode({"": value})
    return text if stored == exact.encode({"": read_back}) else _verbatim(Verbatim(stored[4], stored[6:-1]))


def _regex(pattern: str, flags: str) -> str:
    if pattern.isprintable() and _BARE_PATTERN.fullmatch(pattern):
        return f"/{pattern}/{flags}"
    return f'BSONRegExp({_quoted(pattern)}, "{flags}")'


def _verbatim(value: Verbatim) -> str:
    nearest = value.nearest
    if value.kind == exact.UNDEFINED:
        return "undefined"
    if isinstance(nearest, str) and value == Verbatim.of_text(exact.SYMBOL, nearest):
        return f"BSONSymbol({_quoted(nearest)})"
    if isinstance(nearest, DBRef) and "\ufffd" not in nearest.collection:
        return f"DBPointer({_quoted(nearest.collection)}, {_scalar(nearest.id)})"
    return f'BSONValue({value.kind}, "{value.payload.hex()}")'
