"""What MongoDB leaves undefined in a read's result, and how to take that out of a comparison.

It does not define the order of unsorted documents, of ties, of groups or of a set's elements, and so
not what a limit keeps either. Two runs on one version can differ in all of those.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from insights.advice.rules.shapes import Document, sources_of

# By name, each view's options: `viewOn`, `pipeline` and perhaps `collation`.
Views = Mapping[str, Document]

# A limit is raised to this, so that the documents that it could have kept are compared too.
CANDIDATES = 1000

_VOLATILE = {
    *("$sample", "$sampleRate", "$rand", "$currentDate", "$createUUID", "$createObjectId"),
    *("$collStats", "$indexStats", "$planCacheStats"),
    # JavaScript can read the clock, or draw a random number.
    *("$where", "$function", "$accumulator"),
}
_CLOCKS = ("$$NOW", "$$CLUSTER_TIME")
_SETS = {"$addToSet", "$setUnion", "$setIntersection", "$setDifference"}
_GROUPING = ("$group", "$bucket", "$bucketAuto", "$setWindowFields")
_ANY_ORDER = {"$sum", "$avg", "$min", "$max", "$count", "$stdDevPop", "$stdDevSamp", *_SETS}
_REORDERING = (*_GROUPING, "$unionWith", "$densify", "$fill")
_SORTING = {"$sort", "$sortByCount", "$geoNear"}


def is_volatile(command: Document, views: Views) -> bool:
    """Returns whether a read depends on chance, the clock or the server's state, in a view too."""
    definitions = [views[name]["pipeline"] for name in _views_read(command, views)]
    return _mentions_volatile([command, definitions])


def _mentions_volatile(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(name in _VOLATILE or _mentions_volatile(inner) for name, inner in value.items())
    if isinstance(value, list):
        return any(map(_mentions_volatile, value))
    return isinstance(value, str) and value.startswith(_CLOCKS)


def _views_read(command: Document, views: Views) -> Iterator[str]:
    # MongoDB refuses a cycle of views.
    for name in (next(iter(command.values())), *sources_of(command.get("pipeline"))):
        if view := views.get(name):
            yield name
            yield from _views_read({"aggregate": view["viewOn"], "pipeline": view["pipeline"]}, views)


def is_sorted(command: Document) -> bool:
    return bool(command.get("sort")) or any(_SORTING & stage.keys() for stage in command.get("pipeline", ()))


def pinned(command: Document, views: Views, is_cut: bool) -> Document | None:
    """Returns the read with every order defined: itself if it leaves none open, None if that cannot be done.

    is_cut: only the start of its result is read.
    """
    command = _without_view(command, views)
    definitions = (views[name]["pipeline"] for name in _views_read(command, views))
    if any(_pipeline(stages, must_end_sorted=False) != stages for stages in definitions):
        return None
    if "aggregate" in command:
        stages = _pipeline(command["pipeline"], is_cut or is_sorted(command))
        if stages and "$limit" in stages[-1]:
            stages[-1] = {"$limit": _raised(stages[-1]["$limit"])}
        return {**command, "pipeline": stages}
    return _find(command, is_cut) if "find" in command else command


def _raised(limit: Any) -> Any:
    return max(limit, CANDIDATES) if isinstance(limit, int | float) else limit


def _find(command: Document, is_cut: bool) -> Document:
    changed = dict(command)
    if "projection" in command:
        changed["projection"] = _expression(command["projection"])
    if is_cut or any(command.get(name) for name in ("sort", "skip", "limit")):
        sort = {name: way for name, way in (command.get("sort") or {}).items() if name != "$natural"}
        changed["sort"] = sort | {"_id": sort.get("_id", 1)}
    if command.get("limit"):
        changed["limit"] = _raised(command["limit"])
    return changed


def _without_view(command: Document, views: Views) -> Document:
    """Returns a find or an aggregation on a view as one on its collection, as the server would run it."""
    if not (view := views.get(command.get("find") or command.get("aggregate") or "")):
        return command
    parts = {
        "$match": "filter",
        "$sort": "sort",
        "$skip": "skip",
        "$project": "projection",
        "$limit": "limit",
    }
    own = command.get("pipeline") or [
        {stage: command[key]} for stage, key in parts.items() if command.get(key)
    ]
    options = {key: value for key, value in {**view, **command}.items() if key in ("collation", "let")}
    return _without_view(
        {"aggregate": view["viewOn"], "pipeline": [*view["pipeline"], *own]} | options, views
    )


def _pipeline(stages: Sequence[Document], must_end_sorted: bool) -> list[Document]:
    result: list[Document] = []
    is_ordered = False
    for name, body in _spelt_out(stages):
        if name == "$sort":
            result += _total_sort(body)
            is_ordered = True
            continue
        if not is_ordered and _needs_order(name, body):
            result += _total_sort({})
            is_ordered = True
        result.append({name: _body(name, body)})
        if arrays := _unordered_arrays(name, body):
            result.append({"$set": {path: _sorted(f"${path}") for path in arrays}})
        is_ordered = (is_ordered or name == "$geoNear") and name not in _REORDERING
    return result + (_total_sort({}) if must_end_sorted and not is_ordered else [])


def _spelt_out(stages: Sequence[Document]) -> Iterator[tuple[str, Any]]:
    for name, body in (pair for stage in stages for pair in stage.items()):
        if name == "$sortByCount":
            yield "$group", {"_id": body, "count": {"$sum": 1}}
            yield "$sort", {"count": -1}
        else:
            yield name, body


def _total_sort(keys: Document) -> list[Document]:
    """Returns stages that sort by the keys and then by the whole document, which may have no unique `_id`."""
    order = {f"whole.{name}": way for name, way in keys.items()} | {"whole": 1}
    return [{"$replaceWith": {"whole": "$$ROOT"}}, {"$sort": order}, {"$replaceWith": "$whole"}]


def _accumulators(name: str, body: Any) -> Document:
    if name == "$group":
        return {path: how for path, how in body.items() if path != "_id" and isinstance(how, Mapping)}
    return body.get("output", {}) if name in _GROUPING else {}


def _needs_order(name: str, body: Any) -> bool:
    if name in ("$limit", "$skip", "$fill", "$setWindowFields"):
        return True
    return any(how.keys() - _ANY_ORDER for how in _accumulators(name, body).values())


def _body(name: str, body: Any) -> Any:
    if name == "$facet":
        return {path: _pipeline(stages, must_end_sorted=True) for path, stages in body.items()}
    if name in ("$lookup", "$unionWith") and isinstance(body, Mapping) and "pipeline" in body:
        return {**body, "pipeline": _pipeline(body["pipeline"], must_end_sorted=name == "$lookup")}
    # An accumulator cannot be wrapped, so its array is sorted in a stage of its own.
    kept = {
        path: {operator: _expression(operand) for operator, operand in how.items()}
        for path, how in _accumulators(name, body).items()
    }
    if not kept:
        return _expression(body)
    return _expression(body) | (kept if name == "$group" else {"output": kept})


def _unordered_arrays(name: str, body: Any) -> list[str]:
    if name == "$graphLookup" or (name == "$lookup" and "pipeline" not in body):
        return [body["as"]]
    return [path for path, how in _accumulators(name, body).items() if _SETS & how.keys()]


def _expression(value: Any) -> Any:
    if isinstance(value, list):
        return [_expression(item) for item in value]
    if not isinstance(value, Mapping) or "$literal" in value:
        return value
    inner = {name: _expression(item) for name, item in value.items()}
    return _sorted(inner) if _SETS & inner.keys() else inner


def _sorted(array: Any) -> Document:
    return {"$sortArray": {"input": array, "sortBy": 1}}
