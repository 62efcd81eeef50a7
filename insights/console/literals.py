"""What the shell's words, strings and constructors, and Extended JSON's wrappers, stand for.

A mistake is a ValueError whose message names the cause.
"""

import base64
import decimal
import math
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from bson import Binary, Code, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

from insights.console import exact
from insights.console.exact import Verbatim

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
WORDS = {
    **dict.fromkeys(("true", "True"), True),
    **dict.fromkeys(("false", "False"), False),
    **dict.fromkeys(("null", "None", "nil")),
    **dict.fromkeys(("Infinity", "+Infinity"), math.inf),
    "-Infinity": -math.inf,
    "NaN": math.nan,
    "MinKey": MinKey(),
    "MaxKey": MaxKey(),
    "undefined": Verbatim(exact.UNDEFINED),
}
_WHOLE = re.compile(r"[+-]?(0|[1-9](_?\d)*|0[xX][\da-fA-F]+)", re.ASCII)
_FRACTION = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_ESCAPE = re.compile(r"\\(u\{[\da-fA-F]{1,6}\}|u[\da-fA-F]{4}|x[\da-fA-F]{2}|0(?!\d)|\r\n|.)", re.DOTALL)
_ESCAPED = dict(zip("nrtbfv0", "\n\r\t\b\f\v\0", strict=True)) | {"\n": "", "\r\n": ""}


def word(text: str) -> Any:
    text = re.sub("^[\u2212\u2013]", "-", text)
    if text in WORDS:
        return WORDS[text]
    if len(text) < 400 and _WHOLE.fullmatch(text) and -(2**63) <= (number := int(text, 0)) < 2**63:
        return number if -(2**31) <= number < 2**31 else Int64(number)
    if _FRACTION.fullmatch(text):
        if math.isinf(float(text)):
            raise ValueError('this number is too large for a double. Write NumberDecimal("...")')
        return float(text)
    shown = text[:40]
    if re.fullmatch(r"[\da-fA-F]{24}", text):
        raise ValueError(f'{shown} is not a value. Write ObjectId("{shown}")')
    if re.match(r"\d{4}-\d\d-\d\d", text):
        raise ValueError(f'{shown} is not a value. Write a date as ISODate("{text[:10]}")')
    if re.fullmatch(r"[+-]?0\d+", text):
        raise ValueError(f"{shown} begins with 0. Leave that out of a number, or put text in quotes")
    raise ValueError(f'{shown} is not a value. Text needs quotes ("{shown}"), and there are no variables')


def string(quoted: str) -> str:
    if quoted[0] == "`" and "${" in quoted:
        raise ValueError("${...} is not filled in, since nothing is evaluated. Write the value")
    text = _ESCAPE.sub(_unescaped, quoted[1:-1])
    try:
        # JavaScript writes a character beyond U+FFFF as two escapes.
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise ValueError("this string holds half of a surrogate pair, which is not a character") from None


def _unescaped(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] in "ux" and len(escape) > 1 and (code := int(escape[1:].strip("{}"), 16)) <= 0x10FFFF:
        return chr(code)
    if escape[0] in "ux123456789":
        raise ValueError(f"\\{escape} is not an escape. Write \\\\ for a backslash")
    return _ESCAPED.get(escape, escape)


def regex(pattern: Any, flags: Any = "") -> Regex:
    if isinstance(pattern, Regex):
        if not flags:
            return pattern
        pattern = pattern.pattern
    if "\0" in _text(pattern):
        raise ValueError("a regular expression cannot hold a NUL character. Write \\x00")
    # "g" says how often to match, which makes no difference to whether a document does.
    if unknown := set(_text(flags)) - set("gilmsux"):
        raise ValueError(
            f"{min(unknown)} is not a flag of MongoDB's regular expressions: i, m, s, u and x are"
        )
    return Regex(pattern, flags.replace("g", ""))


def _text(value: Any) -> str:
    if type(value) is not str:
        raise ValueError("it takes text in quotes")
    return value


def _whole(value: Any, lowest: int, highest: int) -> int:
    is_digits = isinstance(value, str) and re.fullmatch(r"[+-]?\d{1,30}", value.strip())
    # Beyond 2^53 a double has lost digits already.
    if is_digits or (isinstance(value, float) and value.is_integer() and abs(value) <= 2**53):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
        raise ValueError(f"it takes a whole number from {lowest} to {highest}")
    return int(value)


def _int(value: Any = 0) -> int:
    return _whole(value, -(2**31), 2**31 - 1)


def _long(value: Any = 0) -> Int64:
    return Int64(_whole(value, -(2**63), 2**63 - 1))


def _double(value: Any = 0) -> float:
    with suppress(ValueError, TypeError):
        return float(value)
    raise ValueError("it takes a number")


def _decimal(value: Any = "0") -> Decimal128:
    with suppress(decimal.DecimalException, ValueError):
        return Decimal128(str(value).strip())
    raise ValueError('it takes a number of at most 34 digits, such as "9.99"')


def _object_id(*given: Any) -> ObjectId:
    if not given:
        return ObjectId()
    if len(given) > 1 or not re.fullmatch(r"[\da-fA-F]{24}", digits := _text(given[0]).strip()):
        raise ValueError("it takes 24 hexadecimal digits")
    return ObjectId(digits)


def _date(*given: Any) -> datetime | DatetimeMS:
    if len(given) == 1 and not isinstance(given[0], str | datetime):
        milliseconds = int(_long(given[0]))
    else:
        moment = _moment(given)
        milliseconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // MILLISECOND
    try:
        return EPOCH + milliseconds * MILLISECOND
    except OverflowError:
        return DatetimeMS(milliseconds)


def _moment(given: tuple[Any, ...]) -> datetime:
    match given:
        case ():
            return datetime.now(UTC)
        case (datetime() as moment,):
            return moment
        case (str(text),):
            text = re.sub(" ?(UTC|GMT)$", "Z", " ".join(text.upper().split()))
            # Python would find a date in the year 1706 in "1706011200000".
            if re.fullmatch(r"\d{9,}", text):
                raise ValueError("milliseconds are a number, without quotes")
            with suppress(ValueError):
                return datetime.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
            raise ValueError('it takes a real date, year first: "2024-01-31" or "2024-01-31T09:30:00Z"')
    if len(given) > 7:
        raise TypeError
    # JavaScript counts months from 0.
    numbers = [_whole(number, 0, 9999) for number in given]
    year, month, day, hour, minute, second, thousandths = numbers + [0, 0, 1, 0, 0, 0, 0][len(numbers) :]
    if month > 11:
        raise ValueError("months count from 0, so December is 11")
    # It also reads the years 0 to 99 as 1900 to 1999.
    year += 1900 if year < 100 else 0
    return datetime(year, month + 1, day, hour, minute, second, thousandths * 1000, UTC)


def _binary(subtype: Any, content: bytes) -> Any:
    return Binary(content, kind) if (kind := _whole(subtype, 0, 255)) else content


def _from_base64(text: Any) -> bytes:
    with suppress(ValueError):
        return base64.b64decode("".join(_text(text).split()), validate=True)
    raise ValueError("it takes base64 in quotes")


def _from_hex(text: Any) -> bytes:
    with suppress(ValueError):
        return bytes.fromhex(_text(text))
    raise ValueError("it takes pairs of hexadecimal digits in quotes")


def _uuid(text: Any = ...) -> Binary:
    with suppress(ValueError):
        return Binary.from_uuid(uuid.uuid4() if text is ... else uuid.UUID(_text(text).strip()))
    raise ValueError("it takes 32 hexadecimal digits, with or without hyphens")


def _timestamp(seconds: Any = 0, increment: Any = 0) -> Timestamp:
    if isinstance(seconds, dict):
        seconds, increment = _fields(seconds, "t", "i")
    return Timestamp(_whole(seconds, 0, 2**32 - 1), _whole(increment, 0, 2**32 - 1))


def _code(source: Any, scope: Any = None) -> Any:
    if scope is None:
        return Code(_text(source))
    if not isinstance(scope, dict):
        raise ValueError("its scope is a document")
    return Code(_text(source), exact.sendable(scope))


def _pointer(collection: Any, target: Any) -> Verbatim:
    if not isinstance(target, ObjectId):
        raise ValueError("it takes a collection's name and an ObjectId")
    return Verbatim.of_text(exact.POINTER, _text(collection), target.binary)


def _reference(collection: Any, target: Any, database: Any = None) -> dict[str, Any]:
    return {"$ref": _text(collection), "$id": target} | ({"$db": _text(database)} if database else {})


def _verbatim(kind: Any, digits: Any) -> Verbatim:
    value = Verbatim(_whole(kind, 1, 255), _from_hex(digits))
    if not value.is_well_formed:
        raise ValueError("it takes the number of a BSON type and the bytes of one such value")
    return value


def _fields(document: Any, *names: str) -> list[Any]:
    if not isinstance(document, dict) or set(document) != set(names):
        raise ValueError(f"it takes a document with exactly the fields {' and '.join(names)}")
    return [document[name] for name in names]


def _wrapped_binary(content: Any, subtype: Any = None) -> Any:
    if subtype is None:
        content, subtype = _fields(content, "base64", "subType")
    if not re.fullmatch(r"[\da-fA-F]{1,2}", _text(subtype)):
        raise ValueError("its subtype is one or two hexadecimal digits")
    return _binary(int(subtype, 16), _from_base64(content))


def _symbol(text: Any) -> Verbatim:
    return Verbatim.of_text(exact.SYMBOL, _text(text))


CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("ObjectId", "ObjectId.createFromHexString"), _object_id),
    **dict.fromkeys(("ISODate", "Date"), _date),
    **dict.fromkeys(("NumberInt", "Int32"), _int),
    **dict.fromkeys(("NumberLong", "Long", "Int64", "Long.fromString"), _long),
    **dict.fromkeys(("NumberDecimal", "Decimal128", "Decimal128.fromString"), _decimal),
    **dict.fromkeys(("RegExp", "BSONRegExp"), regex),
    "Double": _double,
    "UUID": _uuid,
    "BinData": lambda subtype, text: _binary(subtype, _from_base64(text)),
    "HexData": lambda subtype, text: _binary(subtype, _from_hex(text)),
    "MD5": lambda text: _binary(5, _from_hex(text)),
    "Binary.createFromBase64": lambda text, subtype=0: _binary(subtype, _from_base64(text)),
    "Binary.createFromHexString": lambda text, subtype=0: _binary(subtype, _from_hex(text)),
    "Timestamp": _timestamp,
    "MinKey": MinKey,
    "MaxKey": MaxKey,
    "Code": _code,
    "DBRef": _reference,
    "DBPointer": _pointer,
    "BSONSymbol": _symbol,
    "BSONValue": _verbatim,
}
_BY_FOLDED_NAME = {name.lower(): build for name, build in CONSTRUCTORS.items()}

# `$regex` and `$type` are left alone: in a filter they are operators.
WRAPPERS: dict[str, Callable[..., Any]] = {
    "$oid": _object_id,
    "$date": _date,
    "$numberInt": _int,
    "$numberLong": _long,
    "$numberDouble": _double,
    "$numberDecimal": _decimal,
    "$uuid": _uuid,
    "$binary": _wrapped_binary,
    "$timestamp": lambda inner: _timestamp(*_fields(inner, "t", "i")),
    "$regularExpression": lambda inner: regex(*_fields(inner, "pattern", "options")),
    "$minKey": lambda _: MinKey(),
    "$maxKey": lambda _: MaxKey(),
    "$code": _code,
    "$symbol": _symbol,
    "$undefined": lambda _: WORDS["undefined"],
    "$dbPointer": lambda inner: _pointer(*_fields(inner, "$ref", "$id")),
}
_COMPANIONS = {"$binary": "$type", "$code": "$scope"}


def constructed(name: str, arguments: list[Any]) -> Any:
    if not (build := _BY_FOLDED_NAME.get(name.lower())):
        known = "ObjectId, ISODate, NumberLong, NumberDecimal and UUID"
        raise ValueError(f"{name[:40]}() is not a type such as {known}, and nothing is evaluated")
    return _built(f"{name}()", build, arguments)


def unwrapped(document: dict[str, Any]) -> Any:
    """Return the value that an Extended JSON wrapper stands for, or any other document as it is."""
    if not (name := next((name for name in document if name in WRAPPERS), None)):
        return document
    names = [name, *(other for other in document if other == _COMPANIONS.get(name))]
    if len(names) < len(document):
        raise ValueError(f"{name} is Extended JSON, and stands alone in its braces")
    return _built(name, WRAPPERS[name], [document[name] for name in names])


def _built(name: str, build: Callable[..., Any], arguments: list[Any]) -> Any:
    try:
        return build(*arguments)
    except TypeError:
        raise ValueError(f"{name} has the wrong number of arguments") from None
    except ValueError as error:
        raise ValueError(f"{name} is not valid: {error}") from None
