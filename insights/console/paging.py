"""Each page runs its query again, so the query has to give its documents in the same order each time.

An index and a scan do. A sort in memory breaks ties differently for each limit, and a group has no order.
"""

from collections.abc import Callable
from dataclasses import replace

from insights.console.queries import Query
from provisioning.drivers.connections import Document

_ORDERING = {"$sort", "$group", "$sortByCount"}


def in_stable_order(query: Query, sorts_in_memory: Callable[[], bool]) -> Query:
    """Add `_id` to a sort to break ties.

    A sort that an index serves is left alone, or it would lose the index.
    """
    if query.pipeline is not None:
        return replace(query, options=query.options | {"pipeline": _stages(query.pipeline, sorts_in_memory)})
    if sort := query.options.get("sort"):
        return replace(query, options=query.options | {"sort": _sort(sort, sorts_in_memory)})
    return query


def _stages(stages: list[Document], sorts_in_memory: Callable[[], bool]) -> list[Document]:
    places = [place for place, stage in enumerate(stages) if _ORDERING & stage.keys()]
    if not places:
        return stages
    last = stages[places[-1]]
    if "$sort" in last:
        ordered = [{"$sort": _sort(last["$sort"], sorts_in_memory)}]
    else:
        ordered = [last, {"$sort": {"_id": 1} if "$group" in last else {"count": -1, "_id": 1}}]
    return [*stages[: places[-1]], *ordered, *stages[places[-1] + 1 :]]


def _sort(sort: Document, sorts_in_memory: Callable[[], bool]) -> Document:
    # What is no document is left for MongoDB to refuse.
    return sort | {"_id": 1} if isinstance(sort, dict) and "_id" not in sort and sorts_in_memory() else sort
