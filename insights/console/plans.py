"""MongoDB's `explain`, of any series and either engine, as steps in the order that documents pass them."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from insights.console import shards
from insights.console.printer import shell_text
from provisioning.drivers.connections import Document

MAX_DETAIL = 200
_TITLES = {
    "Scan the collection": ("COLLSCAN",),
    "Scan an index": ("IXSCAN", "DISTINCT_SCAN"),
    "Count in an index": ("COUNT_SCAN",),
    "Look up in an index": ("IDHACK", "EXPRESS_IXSCAN"),
    "Look up by the clustered key": ("CLUSTERED_IXSCAN", "EXPRESS_CLUSTERED_IXSCAN"),
    "Search by distance": ("GEO_NEAR_2D", "GEO_NEAR_2DSPHERE"),
    "Fetch the documents": ("FETCH",),
    "Match the words": ("TEXT_MATCH",),
    "Combine": ("OR", "TEXT_OR", "$unionWith"),
    "Intersect": ("AND_SORTED", "AND_HASH"),
    "Merge in order": ("SORT_MERGE",),
    "Filter": ("$match", "MATCH"),
    "Unpack the buckets": ("$_internalUnpackBucket", "UNPACK_TS_BUCKET"),
    "Sort in memory": ("SORT", "$sort"),
    "Sort as the buckets arrive": ("$_internalBoundedSort",),
    "Skip": ("SKIP", "$skip"),
    "Limit": ("LIMIT", "$limit"),
    "Project the fields": ("PROJECTION_SIMPLE", "PROJECTION_DEFAULT", "PROJECTION_COVERED", "$project"),
    "Add fields": ("$addFields", "$set"),
    "Unwind": ("UNWIND", "$unwind"),
    "Group": ("GROUP", "$group"),
    "Join": ("EQ_LOOKUP", "EQ_LOOKUP_UNWIND", "$lookup", "$graphLookup"),
    "Run each facet": ("$facet",),
    "Gather from the shards": ("SHARD_MERGE",),
    "Read nothing": ("EOF",),
}
_TITLE_OF = {stage: title for title, stages in _TITLES.items() for stage in stages}
# These pass on what they get, and would only lengthen the picture.
_SILENT = ("SUBPLAN", "CACHED_PLAN", "SHARDING_FILTER", "SORT_KEY_GENERATOR", "$internalFacetTeeConsumer")
_SCANNING_JOINS = ("NestedLoopJoin", "HashJoin")
_DETAILS = ("filter", "sortPattern", "limitAmount", "skipAmount", "transformBy")


@dataclass(frozen=True)
class PlanStage:
    stage: str
    detail: str = ""
    index: str | None = None
    # The other collection of a join.
    joins: str | None = None
    scans: bool = False
    filters: bool = False
    used_disk: bool = False
    # None where MongoDB does not say.
    keys: int | None = None
    documents: int | None = None
    returned: int | None = None
    # Further ways that lead into this step.
    branches: list[list["PlanStage"]] = field(default_factory=list)

    @property
    def title(self) -> str:
        return _TITLE_OF.get(self.stage, self.stage)

    @property
    def sorts(self) -> bool:
        return self.stage in _TITLES["Sort in memory"]


@dataclass(frozen=True)
class CollectionRead:
    """The cost of reading documents from one collection, and the stages that followed."""

    collection: str
    keys: int | None
    documents: int | None
    steps: list[PlanStage]
    shard: str = ""


@dataclass(frozen=True)
class QueryPlan:
    steps: list[PlanStage]
    readings: list[CollectionRead]
    keys_examined: int | None
    documents_examined: int | None
    milliseconds: int | None
    raw: Document

    @property
    def returned(self) -> int | None:
        return self.steps[-1].returned if self.steps else None

    @property
    def indexes(self) -> list[str]:
        return list(dict.fromkeys(step.index for step in walk(self.steps) if step.index))

    @property
    def sorts_in_memory(self) -> bool:
        return any(step.sorts for step in walk(self.steps))


def walk(steps: list[PlanStage]) -> Iterator[PlanStage]:
    for step in steps:
        for branch in step.branches:
            yield from walk(branch)
        yield step


def read_plan(reply: Document) -> QueryPlan:
    if replies := shards.replies_of(reply):
        return _across_shards(reply, {name: read_plan(own) for name, own in replies.items()})
    readings: list[CollectionRead] = []
    stages = reply.get("stages") or [{"$cursor": reply}]
    steps = _pipeline(stages, readings)
    first = _spec(stages[0])
    times = [stage.get("executionTimeMillisEstimate") for stage in stages]
    times.append(
        first.get("executionStats", {}).get("executionTimeMillis") if isinstance(first, dict) else None
    )
    milliseconds = max((time for time in times if time is not None), default=None)
    # A join that is a stage of the pipeline is not in the totals of the reading before it.
    costs: list[CollectionRead | PlanStage] = [
        *readings,
        *(step for step in walk(steps) if step.joins and step.stage.startswith("$")),
    ]
    keys, documents = sum(cost.keys or 0 for cost in costs), sum(cost.documents or 0 for cost in costs)
    raw: Document = {
        name: reply[name] for name in ("queryPlanner", "executionStats", "stages") if name in reply
    }
    if milliseconds is None:
        return QueryPlan(steps, readings, None, None, None, raw)
    return QueryPlan(steps, readings, keys, documents, milliseconds, raw)


def _across_shards(reply: Document, plans: dict[str, QueryPlan]) -> QueryPlan:
    """Combine the shards' plans into one, with a branch for each shard."""
    own = list(plans.values())
    readings = [replace(reading, shard=name) for name, plan in plans.items() for reading in plan.readings]
    sent = [plan.returned for plan in own if plan.returned is not None]
    returned = reply.get("executionStats", {}).get("nReturned", sum(sent) if sent else None)
    steps = [
        PlanStage("SHARD_MERGE", ", ".join(plans), returned=returned, branches=[plan.steps for plan in own])
    ]
    steps += _pipeline(shards.merging_stages(reply), readings)
    raw: Document = {
        name: reply[name] for name in ("queryPlanner", "executionStats", "shards") if name in reply
    }
    if any(plan.milliseconds is None for plan in own):
        return QueryPlan(steps, readings, None, None, None, raw)
    keys, documents = sum(p.keys_examined or 0 for p in own), sum(p.documents_examined or 0 for p in own)
    return QueryPlan(steps, readings, keys, documents, max(plan.milliseconds or 0 for plan in own), raw)


def _spec(stage: Document) -> Any:
    return next(iter(stage.values()))


def _pipeline(stages: list[Document], readings: list[CollectionRead]) -> list[PlanStage]:
    steps: list[PlanStage] = []
    for stage in stages:
        name, spec = next(iter(stage.items()))
        if name in ("$cursor", "$geoNearCursor"):
            stats = spec.get("executionStats", {})
            # For a view, this is the collection beneath it: the one that can have an index.
            read = spec["queryPlanner"]["namespace"].partition(".")[2].removeprefix("system.buckets.")
            cost = stats.get("totalKeysExamined"), stats.get("totalDocsExamined")
            # It shares the list, and so sees the steps that are still to come.
            readings.append(CollectionRead(read, *cost, steps))
            steps += _query(spec["queryPlanner"]["winningPlan"], stats)
        elif name not in _SILENT:
            steps.append(_stage(name, spec, stage, readings))
    return steps


def _stage(name: str, spec: Any, stats: Document, readings: list[CollectionRead]) -> PlanStage:
    step = PlanStage(
        name,
        _brief(
            spec.get("sortKey", spec)
            if isinstance(spec, dict) and name in ("$sort", "$_internalBoundedSort")
            else spec
        ),
        filters=name == "$match",
        used_disk=bool(stats.get("usedDisk")),
        keys=stats.get("totalKeysExamined"),
        documents=stats.get("totalDocsExamined"),
        returned=stats.get("nReturned"),
    )
    if name == "$facet":
        return replace(step, detail=", ".join(spec), branches=[_pipeline(p, readings) for p in spec.values()])
    if name == "$unionWith" and isinstance(spec, dict):
        other = str(spec.get("coll", ""))
        return replace(step, detail=f"with {other}", branches=[_pipeline(spec.get("pipeline", []), readings)])
    if name in ("$lookup", "$graphLookup"):
        index = next(iter(stats.get("indexesUsed", ())), None)
        return replace(
            step, joins=str(spec.get("from", "")), scans=bool(stats.get("collectionScans")), index=index
        )
    return replace(step, detail="") if name == "$_internalUnpackBucket" else step


def _query(winning: Document, stats: Document) -> list[PlanStage]:
    executed = stats.get("executionStages")
    if "queryPlan" not in winning:
        # The classic engine repeats the plan, with its figures in it.
        steps = _chain(executed or winning, {})
    else:
        steps = _chain(winning["queryPlan"], _slot_figures(executed) if executed else {})
    if steps and "nReturned" in stats:
        steps[-1] = replace(steps[-1], returned=stats["nReturned"])
    return steps


def _slot_figures(root: Document) -> dict[int, Document]:
    """Return the figures of each plan node.

    The slot-based engine runs several small stages for each of the plan's. The topmost has its output.
    """
    figures: dict[int, Document] = {}
    waiting = deque([root])
    while waiting:
        node = waiting.popleft()
        own = figures.setdefault(node.get("planNodeId", -1), {"nReturned": node.get("nReturned")})
        if "keysExamined" in node:
            own["keysExamined"] = own.get("keysExamined", 0) + node["keysExamined"]
        elif "numReads" in node:
            own["docsExamined"] = own.get("docsExamined", 0) + node["numReads"]
        own["usedDisk"] = own.get("usedDisk") or node.get("usedDisk")
        waiting += _inputs(node)
    return figures


def _inputs(node: Document) -> list[Document]:
    return [*(inner for name, inner in node.items() if name.endswith("Stage")), *node.get("inputStages", ())]


def _chain(node: Document, figures: dict[int, Document]) -> list[PlanStage]:
    # A search by distance has one pair of inputs for each ring that it tried.
    inputs = (
        [] if node["stage"].startswith("GEO_NEAR") else [_chain(inner, figures) for inner in _inputs(node)]
    )
    before, branches = (inputs[0], []) if len(inputs) == 1 else ([], inputs)
    if node["stage"] in _SILENT and before:
        return before
    return [*before, _step(node | figures.get(node.get("planNodeId", -2), {}), branches)]


def _step(node: Document, branches: list[list[PlanStage]]) -> PlanStage:
    stage = node["stage"]
    details = [_brief(node[name]) for name in _DETAILS if node.get(name)]
    if bounds := node.get("indexBounds"):
        ranges = (f"{name}: {' '.join(spans)}" for name, spans in bounds.items() if isinstance(spans, list))
        details.insert(0, _shortened(", ".join(ranges)))
    if "foreignField" in node:
        details.append(f"{node['localField']} = {node['foreignField']}")
    return PlanStage(
        stage,
        " · ".join(filter(None, details)),
        index=node.get("indexName", "_id_" if stage == "IDHACK" else None),
        joins=node["foreignCollection"].partition(".")[2] if "foreignCollection" in node else None,
        scans=stage == "COLLSCAN" or node.get("strategy") in _SCANNING_JOINS,
        filters=bool(node.get("filter")),
        used_disk=bool(node.get("usedDisk")),
        keys=node.get("keysExamined"),
        documents=node.get("docsExamined"),
        returned=node.get("nReturned"),
        branches=branches,
    )


def _brief(value: Any) -> str:
    return _shortened(shell_text(value))


def _shortened(text: str) -> str:
    # Not Django's Truncator, since a rehearsal's job reads plans too, and has no settings.
    return text if len(text) <= MAX_DETAIL else f"{text[: MAX_DETAIL - 1]}…"
