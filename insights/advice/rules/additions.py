"""Indexes to add: equality, then sort, then range fields, and one index for all that it can serve."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from insights.advice.rules.figures import Slow
from insights.advice.rules.indexes import Collection, Index, Keys, pattern_of
from insights.advice.rules.needs import Need, fits, needs_of, serves
from provisioning.domain.text import listed


@dataclass(frozen=True)
class Addition:
    collection: str
    keys: Keys
    # Empty for the collection's own.
    collation: Mapping[str, Any]
    reason: str
    shapes: tuple[Slow, ...]
    # An index that would do, and only has to be unhidden.
    hidden: str = ""

    @property
    def pattern(self) -> str:
        return pattern_of(self.keys)

    @property
    def millis(self) -> int:
        return sum(slow.figures.millis for slow in self.shapes)


@dataclass
class _Group:
    needs: list[Need] = field(default_factory=list)
    shapes: dict[str, Slow] = field(default_factory=dict)

    def take(self, need: Need, slow: Slow) -> None:
        self.needs.append(need)
        self.shapes[slow.shape.digest] = slow


def additions(collections: Mapping[str, Collection], shapes: Sequence[Slow]) -> list[Addition]:
    """Return the indexes to add, costliest first. Only a shape that was seen to waste work asks for one."""
    unmet: dict[str, list[tuple[Need, Slow]]] = {}
    for slow in shapes:
        for need in needs_of(slow, collections):
            indexes = collections[need.collection].indexes
            wastes = slow.figures.wasteful if need.is_join else slow.wastes_own_reads
            if wastes and not any(serves(index, need) for index in indexes if not index.is_hidden):
                unmet.setdefault(need.collection, []).append((need, slow))
    found = [addition for name, needs in unmet.items() for addition in _additions(collections[name], needs)]
    return sorted(found, key=lambda addition: (-addition.millis, addition.collection, addition.pattern))


def _additions(collection: Collection, unmet: list[tuple[Need, Slow]]) -> list[Addition]:
    ranking = _Ranking(collection.indexes, [need for need, _ in unmet])
    hidden: dict[str, _Group] = {}
    groups: list[_Group] = []
    # The longest first: each sets out an index, of which shorter ones may be a beginning.
    unmet.sort(key=lambda pair: (-len(pair[0].fields), -pair[1].figures.millis, pair[1].shape.digest))
    for need, slow in unmet:
        if index := next((index for index in collection.indexes if serves(index, need)), None):
            hidden.setdefault(index.name, _Group()).take(need, slow)
            continue
        group = next((group for group in groups if _arranged([*group.needs, need], ranking)), None)
        if not group:
            groups.append(group := _Group())
        group.take(need, slow)
    keys = {index.name: index.keys for index in collection.indexes}
    return [
        *(_addition(collection, group, _arranged(group.needs, ranking)) for group in groups),
        *(_addition(collection, group, keys[name], name) for name, group in hidden.items()),
    ]


def _addition(collection: Collection, group: _Group, keys: Keys, hidden: str = "") -> Addition:
    need = group.needs[0]
    roles = {"Equality on": need.equal, "sort by": set(dict(need.sort)), "range on": need.ranges}
    order = [name for name, _ in keys]
    parts = [
        f"{role} {listed([name for name in order if name in names] or sorted(names))}"
        for role, names in roles.items()
        if names
    ]
    reason = ", then ".join(parts)
    collation = {} if need.collation == collection.collation else need.collation or {"locale": "simple"}
    shapes = tuple(sorted(group.shapes.values(), key=lambda slow: -slow.figures.millis))
    return Addition(collection.name, keys, collation, f"{reason[0].upper()}{reason[1:]}.", shapes, hidden)


class _Ranking:
    """Decides which field of an index comes first, where the needs leave a choice."""

    def __init__(self, indexes: Sequence[Index], needs: Sequence[Need]) -> None:
        self.listed = {name for need in needs for name in need.listed}
        self.demand = Counter(name for need in needs for name in need.fields)
        # An index that becomes a prefix of the new one can go.
        used = (index.fields for index in indexes if index.use.count and index.is_ordered)
        self.beginnings = {fields[: end + 1] for fields in used for end in range(len(fields))}

    def best(self, before: Sequence[str], choices: frozenset[str]) -> str:
        def rank(name: str) -> tuple[Any, ...]:
            return name in self.listed, (*before, name) not in self.beginnings, -self.demand[name], name

        return min(choices, key=rank)


def _arranged(needs: Sequence[Need], ranking: _Ranking) -> Keys:
    """Return index keys that fit all the needs, or () if there are none."""
    if any(need.collation != needs[0].collation for need in needs):
        return ()
    order: list[str] = []
    # Fields that every unfinished need takes next are interchangeable, so no choice has to be undone.
    while blocks := [block for need in needs if (block := _next_block(need, order))]:
        if not (choices := frozenset.intersection(*blocks)):
            return ()
        order.append(ranking.best(order, choices))
    directions: dict[str, int] = {}
    for need in sorted(needs, key=lambda need: len(need.equal)):
        # An index can be walked backwards.
        turn = next((directions[name] * int(way) for name, way in need.sort if name in directions), 1)
        directions = {name: turn * int(way) for name, way in need.sort} | directions
    keys = tuple((name, directions.get(name, 1)) for name in order)
    return keys if all(fits(keys, need) for need in needs) else ()


def _next_block(need: Need, placed: Sequence[str]) -> frozenset[str]:
    return next((left for block in need.blocks if (left := block.difference(placed))), frozenset())
