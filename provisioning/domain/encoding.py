"""Turns typed state and jobs' reports into what JSON can hold."""

from typing import Any

import msgspec


def to_builtins(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_as_int)


def to_json(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=_as_int).decode()


def _as_int(value: object) -> int:
    """pymongo gives a 64-bit number as a subclass of int, which msgspec refuses."""
    if isinstance(value, int):
        return int(value)
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON.")
