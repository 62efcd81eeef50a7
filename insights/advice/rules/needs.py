"""What a shape needs of an index, and whether an index gives it that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from insights.advice.rules.figures import Slow
from insights.advice.rules.indexes import MAX_FIELDS, Collection, Index, Keys, is_wildcard, reversed_keys
from insights.advice.rules.shapes import ANY_CASE, ANYWHERE, MANY, PREFIX, VALUE, Shape

MAX_BRANCHES = 8
_BOUNDS = {"$gt", "$gte", "$lt", "$lte"}
# They read most of an index, unless the profiler says that they return little.
_LOOSE = {"$ne", "$nin", "$exists", "$type"}
# These run only on an index of their own kind, so they have one.
_SPECIAL = {"$text", "$near", "$nearSphere"}


class Kind(IntEnum):
    """How narrowly a predicate bounds a field; the narrowest first."""

    EQUAL = 1
    ONE_OF = 2
    ONE_OF_MANY = 3
    RANGE = 4
    LOOSE = 5
    UNANCHORED = 6
    SPECIAL = 7


@dataclass(frozen=True)
class Term:
    path: str
    kind: Kind
    matches_missing: bool = False


@dataclass(frozen=True)
class Need:
    """The index that a query needs: `equal` fields in any order, then `sort`, then `ranges`."""

    collection: str
    equal: frozenset[str] = frozenset()
    sort: Keys = ()
    ranges: frozenset[str] = frozenset()
    # Those of `equal` that are compared with a list.
    listed: frozenset[str] = frozenset()
    # Fields that every match has.
    present: frozenset[str] = frozenset()
    collation: Mapping[str, Any] = field(default_factory=dict)
    # The plan that the shape last ran with.
    plan: str = ""
    is_join: bool = False

    @property
    def blocks(self) -> list[frozenset[str]]:
        blocks = [self.equal, *(frozenset([name]) for name, _ in self.sort), self.ranges]
        return [block for block in blocks if block]

    @property
    def fields(self) -> frozenset[str]:
        return frozenset().union(*self.blocks)


def needs_of(slow: Slow, collections: Mapping[str, Collection]) -> list[Need]:
    """Return a shape's needs: one for its filter, or for each branch of an $or, and one for each join."""
    shape, own, needs = slow.shape, collections.get(slow.shape.collection), []
    if own and not own.is_time_series:
        collation = _collation(shape, own)
        needs += [_need(own, terms, shape.sort, collation, slow.plan) for terms in _branches(shape.filter)]
    # A join needs its index also when it starts from a view, or from a collection that was not asked about.
    for name, path in shape.joins:
        if (other := collections.get(name)) and not other.is_time_series and _is_indexable(path):
            collation = _collation(shape, own or other)
            needs.append(Need(name, frozenset([path]), collation=collation, is_join=True))
    return [need for need in needs if 0 < len(need.fields) <= MAX_FIELDS]


def _collation(shape: Shape, of: Collection) -> Mapping[str, Any]:
    collation = shape.collation or of.collation
    return {} if collation.get("locale") == "simple" else collation


def terms_of(condition: Mapping[str, Any], under: str = "", branches: bool = False) -> Iterator[Term]:
    """Yield the terms that every match meets; with `branches`, also those of each branch of an $or."""
    for name, predicate in condition.items():
        if name == "$and" or (name == "$or" and (branches or len(predicate or ()) == 1)):
            # The profiler also records what the server refused, such as an $and without its list.
            for part in predicate if isinstance(predicate, list) else ():
                yield from terms_of(part, under, branches)
        elif name in _SPECIAL:
            yield Term(name, Kind.SPECIAL)
        elif _is_indexable(name):
            yield from _terms(under + name, predicate)


def _is_indexable(path: str) -> bool:
    return all(part and not part.startswith("$") for part in path.split("."))


def _terms(path: str, predicate: Any) -> Iterator[Term]:
    if not isinstance(predicate, dict):
        kinds = {PREFIX: Kind.RANGE, ANYWHERE: Kind.UNANCHORED, ANY_CASE: Kind.UNANCHORED}
        yield Term(path, kinds.get(predicate, Kind.EQUAL), predicate is None)
        return
    for operator, operand in predicate.items():
        if operator in ("$eq", "$regex", "$all"):
            yield from _terms(path, operand)
        elif operator == "$in" and isinstance(operand, list):
            yield Term(path, _kind_of_list(operand), None in operand)
        elif operator in _BOUNDS:
            yield Term(path, Kind.RANGE, operand is None)
        elif operator in _LOOSE:
            yield Term(path, Kind.LOOSE, (operator, operand) != ("$exists", True))
        elif operator in _SPECIAL:
            yield Term(path, Kind.SPECIAL)
        elif operator == "$elemMatch":
            yield from _terms(path, operand)
            yield from terms_of(operand, f"{path}.") if isinstance(operand, dict) else ()


def _kind_of_list(markers: Sequence[str | None]) -> Kind:
    if ANYWHERE in markers or ANY_CASE in markers:
        return Kind.UNANCHORED
    if set(markers) <= {VALUE, None}:
        return Kind.ONE_OF
    return Kind.RANGE if PREFIX in markers else Kind.ONE_OF_MANY if MANY in markers else Kind.ONE_OF


def _branches(condition: Mapping[str, Any]) -> list[list[Term]]:
    """Split a filter into the terms of each branch. An $or is served only if each of its branches is."""
    common = list(terms_of(condition))
    if any(term.kind == Kind.SPECIAL for term in terms_of(condition, branches=True)):
        return []
    choices = (part.get("$or", ()) for part in (condition, *condition.get("$and", ())))
    branches = [list(terms_of(branch)) for branch in next((c for c in choices if len(c) > 1), ())]
    bounded = all(any(term.kind <= Kind.LOOSE for term in branch) for branch in branches)
    if bounded and 1 < len(branches) <= MAX_BRANCHES:
        return [common + branch for branch in branches]
    return [common]


def _need(of: Collection, terms: list[Term], sort: Keys, collation: Mapping[str, Any], plan: str) -> Need:
    kinds: dict[str, Kind] = {}
    for term in sorted(terms, key=lambda term: (term.kind, term.path)):
        if term.kind <= Kind.LOOSE:
            kinds.setdefault(term.path, term.kind)
    # A document with two arrays among an index's fields cannot be indexed, nor inserted afterwards.
    array = next(filter(None, map(of.array_of, kinds)), None)
    kinds = {path: kind for path, kind in kinds.items() if of.array_of(path) in (None, array)}
    if not all(isinstance(way, int) and _is_indexable(name) and not of.array_of(name) for name, way in sort):
        sort = ()
    sort = tuple((name, way) for name, way in sort if kinds.get(name) != Kind.EQUAL)
    unsorted = {path: kind for path, kind in kinds.items() if path not in dict(sort)}
    widest = Kind.ONE_OF if sort else Kind.ONE_OF_MANY
    equal = frozenset(path for path, kind in unsorted.items() if kind <= widest)
    return Need(
        of.name,
        equal,
        sort,
        ranges=frozenset(unsorted) - equal,
        listed=frozenset(path for path in equal if kinds[path] != Kind.EQUAL),
        present=frozenset(term.path for term in terms if not term.matches_missing),
        collation=collation,
        plan=plan,
    )


def fits(keys: Keys, need: Need) -> bool:
    """Return whether the keys meet the need, by fields and directions alone."""
    start, end = len(need.equal), len(need.equal) + len(need.sort)
    equal, sort, ranges = keys[:start], keys[start:end], keys[end : end + len(need.ranges)]
    return (
        {name for name, way in equal if way in (1, -1, "hashed")} == need.equal
        and sort in (need.sort, reversed_keys(need.sort))
        and {name for name, way in ranges if way in (1, -1)} == need.ranges
    )


def serves(index: Index, need: Need) -> bool:
    """Return whether the index meets the need, once it is built and not hidden."""
    if not index.collates_as(need.collation):
        return False
    # Whether a query stays within a partial index depends on its values, so only the planner knows.
    if index.partial and index.pattern not in need.plan:
        return False
    if index.is_sparse and not need.present & set(index.fields):
        return False
    if index.is_unique and set(index.fields) <= need.equal - need.listed:
        return True
    if index.is_id and "_id" in need.equal:
        return True
    if any(way not in (1, -1, "hashed") for _, way in index.keys):
        return False
    return fits(_as_planned(index, need), need)


def enables(index: Index, shape: Shape) -> bool:
    """Return whether the shape runs a text or geospatial search that requires such an index."""
    if not (index.is_text or index.places):
        return False
    searched = {term.path for term in terms_of(shape.filter, branches=True) if term.kind == Kind.SPECIAL}
    if index.is_text:
        return "$text" in searched
    return bool(index.places & searched) or any("$geoNear" in stage for stage in shape.pipeline)


def _as_planned(index: Index, need: Need) -> Keys:
    """Return the index's keys, with a wildcard replaced by a needed field that it covers and that exists."""
    for position, (name, way) in enumerate(index.keys):
        if is_wildcard(name):
            under = name.removesuffix("$**")
            if "wildcardProjection" in index.options:
                covered = {
                    path for path in need.present if f" {path}: " in need.plan and "$_path" in need.plan
                }
            else:
                covered = {path for path in need.present if f"{path}.".startswith(under)}
            path = min(covered & need.fields - set(index.fields), default=name)
            return (*index.keys[:position], (path, way), *index.keys[position + 1 :])
    return index.keys
