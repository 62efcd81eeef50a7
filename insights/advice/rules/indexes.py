"""Indexes and collections, as the advisor sees them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from bson import Decimal128

# A direction is 1, -1, or a kind such as "text".
Keys = tuple[tuple[str, int | str], ...]

MAX_FIELDS = 32
MAX_INDEXES = 64
# A collation that leaves these out means them.
_USUAL_COLLATION = {"strength": 3, "caseLevel": False, "numericOrdering": False}


def keys_of(pattern: Mapping[str, Any]) -> Keys:
    """Convert a key pattern to keys. Shells send 1.0, and MongoDB takes any number for its sign."""
    return tuple((name, _direction(value)) for name, value in pattern.items())


def _direction(value: Any) -> int | str:
    number = float(value.to_decimal()) if isinstance(value, Decimal128) else value
    if isinstance(number, int | float):
        return -1 if number < 0 else 1
    return value if isinstance(value, str) else "$meta"


def pattern_of(keys: Keys) -> str:
    """Format keys as the profiler's `planSummary` does."""
    return "{ " + ", ".join(f"{name}: {json.dumps(direction)}" for name, direction in keys) + " }"


def reversed_keys(keys: Keys) -> Keys:
    return tuple((name, -way if isinstance(way, int) else way) for name, way in keys)


def is_wildcard(name: str) -> bool:
    return name.rpartition(".")[2] == "$**"


@dataclass(frozen=True)
class Use:
    """An index's use, summed over all members and across restarts."""

    count: int
    since: datetime
    # When the count was first seen at its present value, so no earlier than the last use.
    last_at: datetime | None = None
    # When it was last hidden or unhidden.
    switched_at: datetime | None = None

    @property
    def idle_since(self) -> datetime:
        return max(filter(None, (self.since, self.last_at, self.switched_at)))


@dataclass(frozen=True)
class Index:
    name: str
    keys: Keys
    use: Use
    # The rest of its definition, under MongoDB's names.
    options: Mapping[str, Any] = field(default_factory=dict)
    size: int = 0
    is_building: bool = False

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.keys)

    @property
    def pattern(self) -> str:
        return pattern_of(self.keys)

    @property
    def is_id(self) -> bool:
        return self.name == "_id_" or bool(self.options.get("clustered"))

    @property
    def is_unique(self) -> bool:
        return self.is_id or bool(self.options.get("unique") or self.options.get("prepareUnique"))

    @property
    def is_ttl(self) -> bool:
        return "expireAfterSeconds" in self.options

    @property
    def is_hidden(self) -> bool:
        return bool(self.options.get("hidden"))

    @property
    def is_sparse(self) -> bool:
        return bool(self.options.get("sparse"))

    @property
    def partial(self) -> Mapping[str, Any] | None:
        return self.options.get("partialFilterExpression")

    @property
    def collation(self) -> Mapping[str, Any]:
        return self.options.get("collation", {})

    @property
    def is_ordered(self) -> bool:
        """Return whether this is an ordinary index: not text, geospatial, hashed or wildcard."""
        return all(isinstance(way, int) and not is_wildcard(name) for name, way in self.keys)

    @property
    def is_text(self) -> bool:
        return any(way == "text" for _, way in self.keys)

    @property
    def places(self) -> set[str]:
        """Return the index's geospatial fields."""
        return {name for name, way in self.keys if way in ("2d", "2dsphere")}

    @property
    def caution(self) -> str:
        """Return a warning if searches fail without this kind of index.

        Without others, a query is only slow.
        """
        search = "$text" if self.is_text else "$near" if self.places else ""
        return search and f"A query with {search} fails without an index of this kind."

    def collates_as(self, wanted: Mapping[str, Any]) -> bool:
        """Return whether the index has the wanted collation.

        An index spells its collation out, and a query gives only what differs from its locale's.
        """
        if not (wanted and self.collation):
            return not (wanted or self.collation)
        own = _USUAL_COLLATION | dict(self.collation)
        return all(own.get(name) == value for name, value in (_USUAL_COLLATION | dict(wanted)).items())


@dataclass(frozen=True)
class Collection:
    name: str
    indexes: tuple[Index, ...] = ()
    documents: int | None = None
    # Its default, which queries and new indexes inherit.
    collation: Mapping[str, Any] = field(default_factory=dict)
    is_time_series: bool = False
    # The paths at which a sample of its documents held arrays.
    arrays: frozenset[str] = frozenset()
    # The views that read it, also by way of other views.
    views: frozenset[str] = frozenset()

    def array_of(self, path: str) -> str | None:
        """Return the outermost array that the path names or leads through."""
        return next((prefix for prefix in prefixes(path) if prefix in self.arrays), None)


def prefixes(path: str) -> list[str]:
    parts = path.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
