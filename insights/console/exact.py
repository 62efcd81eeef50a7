"""BSON to Python and back, without changing a byte.

pymongo reads `undefined` as null and a symbol as a string, and makes a DBRef of what looks like one.
"""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from typing import Any

import bson
from bson import json_util
from bson.codec_options import CodecOptions, DatetimeConversion
from bson.errors import BSONError
from bson.raw_bson import RawBSONDocument

STRING, OBJECT, ARRAY, BINARY, UNDEFINED = 2, 3, 4, 5, 6
REGEX, POINTER, CODE, SYMBOL, SCOPED = 11, 12, 13, 14, 15
_FIXED_SIZES = {1: 8, UNDEFINED: 0, 7: 12, 8: 1, 9: 8, 10: 0, 16: 4, 17: 8, 18: 8, 19: 16, 127: 0, 255: 0}
# These begin with a length, which leaves out so many of their bytes.
_UNCOUNTED = {STRING: 4, OBJECT: 0, ARRAY: 0, BINARY: 5, POINTER: 16, CODE: 4, SYMBOL: 4, SCOPED: 0}

_PLAIN: CodecOptions[Any] = CodecOptions(
    tz_aware=True,
    tzinfo=UTC,
    datetime_conversion=DatetimeConversion.DATETIME_AUTO,
    unicode_decode_error_handler="replace",
)
RAW = _PLAIN.with_options(document_class=RawBSONDocument)


@dataclass(frozen=True)
class Verbatim:
    """A value that no Python type holds exactly: its BSON type, and its bytes."""

    kind: int
    payload: bytes = b""

    @classmethod
    def of_text(cls, kind: int, text: str, rest: bytes = b"") -> "Verbatim":
        return cls(kind, _element(text)[1] + rest)

    @property
    def is_well_formed(self) -> bool:
        with suppress(KeyError, ValueError):
            return self.kind not in (OBJECT, ARRAY) and _size(self.kind, self.payload, 0) == len(self.payload)
        return False

    @property
    def nearest(self) -> Any:
        """Return the value as a driver would decode it."""
        with suppress(BSONError, ValueError):
            return bson.decode(_framed(bytes([self.kind, 0]) + self.payload), _PLAIN)[""]
        return self.payload


def decode(raw: bytes) -> dict[str, Any]:
    return _value(OBJECT, raw, 0, len(raw))


def encode(document: Mapping[str, Any]) -> bytes:
    """Encode a document as BSON. Unlike pymongo, this leaves `_id` where it is."""
    parts = ((name, *_element(value)) for name, value in document.items())
    return _framed(b"".join(bytes([kind]) + name.encode() + b"\0" + payload for name, kind, payload in parts))


def sendable(document: Mapping[str, Any]) -> RawBSONDocument:
    return RawBSONDocument(encode(document), RAW)


def extended_json(value: Any, canonical: bool = False) -> Any:
    if isinstance(value, Mapping):
        return {name: extended_json(inner, canonical) for name, inner in value.items()}
    if isinstance(value, list):
        return [extended_json(inner, canonical) for inner in value]
    if isinstance(value, Verbatim):
        return _verbatim_json(value, canonical)
    options = json_util.CANONICAL_JSON_OPTIONS if canonical else json_util.RELAXED_JSON_OPTIONS
    try:
        return json_util.default(value, options)
    except TypeError:
        return value


def _verbatim_json(value: Verbatim, canonical: bool) -> Any:
    nearest = value.nearest
    if value.kind == UNDEFINED:
        return {"$undefined": True}
    shown = extended_json(nearest.as_doc() if isinstance(nearest, bson.DBRef) else nearest, canonical)
    wrapper = {SYMBOL: "$symbol", POINTER: "$dbPointer"}.get(value.kind)
    return {wrapper: shown} if wrapper else shown


def _by_pymongo(raw: bytes) -> dict[str, Any] | None:
    """Nearly every document survives pymongo's codec, which is far faster."""
    with suppress(BSONError, ValueError):
        if b"$ref\0" not in raw and bson.encode(document := bson.decode(raw, _PLAIN)) == raw:
            return document
    return None


def _value(kind: int, raw: bytes, start: int, end: int) -> Any:
    """Decode the value between two offsets. With slices, each level of nesting would hold its own copy."""
    if kind == OBJECT:
        document = _by_pymongo(raw[start:end])
        return document or {name: _value(inner, raw, *span) for inner, name, span in _elements(raw, start)}
    if kind == ARRAY:
        return [_value(inner, raw, *span) for inner, _, span in _elements(raw, start)]
    payload = raw[start:end]
    verbatim = Verbatim(kind, payload)
    nearest = verbatim.nearest
    with suppress(BSONError, ValueError):
        if _element(nearest) == (kind, payload):
            return nearest
    return verbatim


def _element(value: Any) -> tuple[int, bytes]:
    if isinstance(value, Verbatim):
        return value.kind, value.payload
    if isinstance(value, RawBSONDocument):
        return OBJECT, bytes(value.raw)
    if isinstance(value, Mapping):
        return OBJECT, encode(value)
    if isinstance(value, list):
        return ARRAY, encode({str(index): inner for index, inner in enumerate(value)})
    encoded = bson.encode({"": value})
    return encoded[4], encoded[6:-1]


def _elements(raw: bytes, at: int) -> Iterator[tuple[int, str, tuple[int, int]]]:
    at += 4
    while kind := raw[at]:
        start = raw.index(0, at + 1) + 1
        end = start + _size(kind, raw, start)
        yield kind, raw[at + 1 : start - 1].decode(errors="replace"), (start, end)
        at = end


def _size(kind: int, raw: bytes, start: int) -> int:
    if kind == REGEX:
        return raw.index(0, raw.index(0, start) + 1) + 1 - start
    if kind in _FIXED_SIZES:
        return _FIXED_SIZES[kind]
    return _UNCOUNTED[kind] + int.from_bytes(raw[start : start + 4], "little")


def _framed(elements: bytes) -> bytes:
    return struct.pack("<i", len(elements) + 5) + elements + b"\0"
