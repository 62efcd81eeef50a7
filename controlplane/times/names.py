"""Collects the names on a page that hold a time, such as "orders 2026-03-01 14:05 UTC", so that it stays."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_names: ContextVar[set[str] | None] = ContextVar("names_with_times", default=None)


def keep_as_typed(name: str) -> None:
    if " UTC" in name and (names := _names.get()) is not None:
        names.add(name)


class NamedAsTyped:
    """For a model whose name people choose. They look for it, and type it again to confirm a deletion."""

    NAME_FIELD = "name"

    @classmethod
    def from_db(cls, *arguments: Any, **options: Any) -> Any:
        row = super().from_db(*arguments, **options)  # type: ignore[misc]
        keep_as_typed(vars(row).get(cls.NAME_FIELD, ""))
        return row


@contextmanager
def collecting() -> Iterator[set[str]]:
    token = _names.set(names := set[str]())
    try:
        yield names
    finally:
        _names.reset(token)
