"""Collects the names on a page that hold a time, such as "orders 2026-03-01 14:05 UTC", so that it stays."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_names: ContextVar[set[str] | None] = ContextVar("names_with_times", default=None)


def keep_as_typed(name: str) -> None:
    if " UTC" in name and (names := _names.get()) is not None:
        names.add(name)


@contextmanager
def collecting() -> Iterator[set[str]]:
    token = _names.set(names := set[str]())
    try:
        yield names
    finally:
        _names.reset(token)
