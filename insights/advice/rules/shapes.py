"""An operation without its values. MongoDB's own hashes differ by version, and some writes have none."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import dropwhile
from typing import Any

from bson import Regex

from insights.advice.rules.indexes import Keys, keys_of, pattern_of

Document = Mapping[str, Any]

VALUE, MANY = "?", "many"
PREFIX, ANYWHERE, ANY_CASE = "/^?/", "/?/", "/?/i"
# The planner merges at most this many index scans to keep a sort's order.
MERGED_SCANS = 200
MAX_CHARACTERS = 8000
WRITING_STAGES = ("$out", "$merge")

_LOGICAL = ("$and", "$or", "$nor")
_FIELD_PATH = re.compile(r"\$\$?[\w.]+")
# A literal character after the anchor, which no quantifier makes optional.
_ANCHORED = re.compile(r"(\^|\\A)([^.\\\[(^$*+?{|]|\\\W|\\Q.)(?![*?{])")
# In any other stage, a string that begins with $ may be a value.
_EXPRESSION_STAGES = {
    *("$addFields", "$bucket", "$bucketAuto", "$group", "$project", "$replaceRoot", "$replaceWith"),
    *("$set", "$setWindowFields", "$sortByCount", "$unwind"),
}
_NAMES_IN_JOINS = ("from", "coll", "localField", "foreignField")
# After these, as many documents are returned as were needed, and no others are examined.
_ONE_FOR_ONE = {"$addFields", "$limit", "$project", "$replaceRoot", "$replaceWith", "$set", "$sort", "$unset"}
_COUNTING = {"$group": {"_id": 1, "n": {"$sum": 1}}}


@dataclass(frozen=True)
class Shape:
    collection: str
    operation: str
    # For an aggregation, these two are what its first stages ask of an index.
    filter: dict[str, Any] = field(default_factory=dict)
    sort: Keys = ()
    pipeline: list[Any] = field(default_factory=list)
    collation: dict[str, Any] = field(default_factory=dict)
    # An index's name or pattern.
    hint: str = ""
    is_too_large: bool = False

    @classmethod
    def load(cls, text: str) -> "Shape":
        parts = json.loads(text)
        return cls(**parts | {"sort": tuple(map(tuple, parts["sort"]))})

    @cached_property
    def stored(self) -> str:
        """Serialize the shape as text, because PostgreSQL's JSON would reorder a sort inside a pipeline."""
        return json.dumps({part.name: getattr(self, part.name) for part in fields(self)})

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.stored.encode()).hexdigest()[:16]

    @property
    def joins(self) -> list[tuple[str, str]]:
        """Return the collection and the field of each $lookup, also inside other stages."""
        return list(_joins(self.pipeline))

    @property
    def hides_matches(self) -> bool:
        """Return whether the examined and returned counts hide how many documents the filter keeps."""
        later = dropwhile(lambda stage: {"$match", "$sort"} & stage.keys(), self.pipeline)
        return self.operation in ("count", "distinct") or any(stage.keys() - _ONE_FOR_ONE for stage in later)

    def __str__(self) -> str:
        if self.is_too_large:
            return f"{self.operation}(too large to be recorded)"
        subject = self.pipeline or self.filter
        text = f"{self.operation}({_written(subject) if subject else ''})"
        if self.sort and not self.pipeline:
            text += f".sort({pattern_of(self.sort)})"
        if self.collation:
            text += f".collation({json.dumps(self.collation)})"
        return text + (f".hint({self.hint})" if self.hint else "")


@dataclass(frozen=True)
class Query:
    """What a command asks for, with its values."""

    operation: str
    filter: Document
    sort: Document
    pipeline: Sequence[Document] = ()
    # Of an aggregation, if it comes straight after the filter and the sort.
    limit: int | None = None


def command_of(entry: Document) -> Document:
    """Return a profiler entry's command. For a getMore, that is the command that opened its cursor."""
    return entry.get("originatingCommand") or entry.get("command") or {}


def query_of(entry: Document) -> Query:
    command = command_of(entry)
    if "aggregate" in command:
        return _aggregation([stage for stage in _listed(command.get("pipeline")) if _document(stage)])
    if "q" in command or "$truncated" in command:
        operation = str({"remove": "delete", "query": "find"}.get(entry["op"], entry["op"]))
    else:
        operation = str(next(iter(command), entry["op"]))
    condition = next((command[name] for name in ("filter", "q", "query") if name in command), None)
    return Query(operation, _document(condition), _document(command.get("sort")))


def shape_of(entry: Document) -> Shape:
    command, query, collection = command_of(entry), query_of(entry), entry["ns"].partition(".")[2]
    hint = command.get("hint", "")
    shape = Shape(
        collection,
        query.operation,
        _filter(query.filter),
        keys_of(query.sort),
        [_stage(stage) for stage in query.pipeline],
        {name: value for name, value in sorted(_document(command.get("collation")).items()) if _plain(value)},
        hint if isinstance(hint, str) else pattern_of(keys_of(hint)) if _document(hint) else "",
    )
    if "$truncated" in command or len(shape.stored) > MAX_CHARACTERS:
        return Shape(collection, query.operation, is_too_large=True)
    return shape


def _aggregation(pipeline: list[Document]) -> Query:
    sort: Document = {}
    matches, used = [], 0
    for stage in pipeline:
        if "$match" in stage:
            matches.append(_document(stage["$match"]))
        elif "$sort" in stage and not sort:
            sort = _document(stage["$sort"])
        else:
            break
        used += 1
    condition = matches[0] if len(matches) == 1 else {"$and": matches} if matches else {}
    # Drivers send countDocuments as an aggregation.
    if pipeline[used:] == [_COUNTING]:
        return Query("count", condition, {})
    limit = pipeline[used].get("$limit") if pipeline[used:] else None
    return Query("aggregate", condition, sort, pipeline, limit if isinstance(limit, int) else None)


def _filter(condition: Document) -> dict[str, Any]:
    shape: dict[str, Any] = {}
    for name, value in sorted(condition.items()):
        if name in _LOGICAL:
            shape[name] = _distinct([_filter(_document(branch)) for branch in _listed(value)])
        elif name != "$comment":
            shape[name] = VALUE if name.startswith("$") else _predicate(value)
    return shape


def _predicate(value: Any) -> Any:
    if not (isinstance(value, Mapping) and next(iter(value), "").startswith("$")):
        return _marker(value)
    shape = {name: _operand(name, operand) for name, operand in sorted(value.items()) if name != "$options"}
    if "$regex" in value:
        shape["$regex"] = _regex(value["$regex"], str(value.get("$options", "")))
    return next(iter(shape.values())) if list(shape) in (["$eq"], ["$regex"]) else shape


def _operand(operator: str, operand: Any) -> Any:
    if operator == "$in":
        values = _listed(operand)
        return _distinct(list(set(map(_marker, values))) or [VALUE]) + [MANY] * (len(values) > MERGED_SCANS)
    if operator == "$exists":
        return bool(operand)
    if operator == "$not":
        return _predicate(operand)
    if operator == "$elemMatch":
        first = next(iter(_document(operand)), "")
        is_on_values = first.startswith("$") and first not in _LOGICAL
        return _predicate(operand) if is_on_values else _filter(_document(operand))
    return None if operand is None else VALUE


def _marker(value: Any) -> str | None:
    """Return the placeholder for a value.

    Null stays: it also matches a missing field, which a sparse index cannot find.
    """
    if isinstance(value, Regex):
        return _regex(value, "")
    return None if value is None else VALUE


def _regex(pattern: Any, options: str) -> str:
    flags = pattern.flags if isinstance(pattern, Regex) else 0
    text = str(pattern.pattern if isinstance(pattern, Regex) else pattern)
    if flags & re.IGNORECASE or "i" in options or "(?i)" in text:
        return ANY_CASE
    by_line = (flags & re.MULTILINE or "m" in options) and text.startswith("^")
    return PREFIX if _ANCHORED.match(text) and "|" not in text and not by_line else ANYWHERE


def _stage(stage: Document) -> dict[str, Any]:
    name, body = next(iter(stage.items()))
    if name == "$match":
        return {name: _filter(_document(body))}
    if name == "$sort":
        return {name: dict(keys_of(_document(body)))}
    if name == "$facet":
        return {name: {output: _stages(stages) for output, stages in _document(body).items()}}
    if name == "$unionWith" and isinstance(body, str):
        return {name: {"coll": body}}
    if name in ("$lookup", "$graphLookup", "$unionWith") and _document(body):
        names = {key: body[key] for key in _NAMES_IN_JOINS if isinstance(body.get(key), str)}
        return {name: names | ({"pipeline": _stages(body["pipeline"])} if "pipeline" in body else {})}
    return {name: _expression(body) if name in _EXPRESSION_STAGES else VALUE}


def _stages(pipeline: Any) -> list[Any]:
    return [_stage(stage) for stage in _listed(pipeline) if _document(stage)]


def _joins(stages: Any) -> Iterator[tuple[str, str]]:
    for name, body in (pair for stage in _listed(stages) for pair in stage.items()):
        parts = _document(body)
        if name == "$lookup" and {"from", "foreignField"} <= parts.keys():
            yield parts["from"], parts["foreignField"]
        if name in ("$facet", "$lookup", "$unionWith"):
            for inner in parts.values():
                yield from _joins(inner)


def sources_of(stages: Any, with_joins: bool = True) -> Iterator[str]:
    """Yield the other collections that a pipeline reads; those in `Shape.joins` only `with_joins`."""
    for name, body in (pair for stage in _listed(stages) for pair in _document(stage).items()):
        if name in ("$facet", "$graphLookup", "$lookup", "$unionWith"):
            parts = {"coll": body} if isinstance(body, str) else _document(body)
            source = parts.get("from", parts.get("coll"))
            if isinstance(source, str) and (with_joins or "foreignField" not in parts):
                yield source
            for inner in parts.values():
                yield from sources_of(inner, with_joins)


def _expression(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: VALUE if key in ("$literal", "$const") else _expression(v) for key, v in value.items()}
    if isinstance(value, list):
        items = [_expression(item) for item in value]
        return [VALUE] if all(item == VALUE for item in items) else items
    return value if isinstance(value, str) and _FIELD_PATH.fullmatch(value) else VALUE


def _distinct(items: list[Any]) -> list[Any]:
    return [item for _, item in sorted({json.dumps(item): item for item in items}.items())]


# The profiler also records commands that the server refused, in which anything can stand anywhere.
def _document(value: Any) -> Document:
    return value if isinstance(value, Mapping) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _plain(value: Any) -> bool:
    return isinstance(value, str | int | float)


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key}: {_written(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    return value if value in (VALUE, MANY, PREFIX, ANYWHERE, ANY_CASE) else json.dumps(value)
