"""Numbers whose type an edit changes in passing: 20 in the place of 0.1 makes a double an int."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from bson import Decimal128, Int64

from provisioning.domain.text import some
from provisioning.drivers.connections import Document

MOST_NAMED = 5
_NAMES = {int: "an int", Int64: "a long", float: "a double", Decimal128: "a decimal"}
_NOTATION = {int: "{}", Int64: 'NumberLong("{}")', float: "{}.0", Decimal128: 'NumberDecimal("{}")'}


def type_changes(stored: Document, edited: Document) -> str | None:
    """Return a sentence naming the numbers whose type changes. A type that is spelt out is taken as meant."""
    before, changes = _by_path(stored), []
    for path, numbers in _by_path(edited).items():
        had, has = Counter(map(type, before.get(path, ()))), Counter(map(type, numbers))
        # An array's items may have moved, so its types are counted and not compared by position.
        lost = had - has
        gained = [kind for kind in has - had if lost or kind not in had]
        bare = [number for number in numbers if type(number) in gained and _can_be_bare(number)]
        if had and bare:
            changes.append(_change(path, next(iter(lost or had)), bare[0]))
    return f"The edit changes the type of {some(changes, MOST_NAMED)}." if changes else None


def _change(path: str, was: type, number: Any) -> str:
    said = f"{path[:80]} from {_NAMES[was]} to {_NAMES[type(number)]}"
    if isinstance(number, float) and was is not Decimal128:
        return said
    written = number if isinstance(number, float) else int(number)
    return said if was is int else f"{said} ({_NOTATION[was].format(written)} keeps it)"


def _can_be_bare(number: Any) -> bool:
    return type(number) in (int, float) or (isinstance(number, Int64) and not -(2**31) <= number < 2**31)


def _by_path(document: Document) -> dict[str, list[Any]]:
    numbers = defaultdict(list)
    for path, number in _numbers(document, ()):
        numbers[".".join(path)].append(number)
    return numbers


def _numbers(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _numbers(inner, (*path, name))
    elif isinstance(value, list):
        for inner in value:
            yield from _numbers(inner, path)
    elif type(value) in _NAMES:
        yield path, value
