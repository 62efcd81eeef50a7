"""The features that each series removes or changes, from MongoDB's compatibility notes, and their signs.

Only a definition can fail the check. A counter says neither who used a feature nor how, and it keeps
counting after the application has been fixed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from provisioning.domain.findings import Finding
from provisioning.domain.versions import Series

Document = Mapping[str, Any]
TIME_SERIES_TIME = "control.min."


@dataclass(frozen=True)
class Definition:
    """A collection or a view, with only what the rules below look at."""

    namespace: str
    pipeline: Sequence[Document] = ()
    encrypted_fields: Document | None = None
    is_time_series: bool = False
    indexes: Sequence[Document] = ()
    shard_key: Sequence[str] = ()


@dataclass(frozen=True)
class Usage:
    # The commands and operators that a member has counted since it started.
    counted: frozenset[str] = frozenset()
    # The last part of the name of each option that a member was started with.
    options: frozenset[str] = frozenset()
    definitions: Sequence[Definition] = ()


@dataclass(frozen=True)
class Change:
    series: Series
    # It completes "MongoDB 8.0 ...".
    message: str
    # Commands and operators, in the members' counters or in a view.
    names: Sequence[str] = ()
    options: Sequence[str] = ()
    affects: Callable[[Definition], bool] = field(default=lambda definition: False)
    breaks: bool = False


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Yields every field at any depth, but none from within a constant."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield name, inner
            yield from _fields(inner) if name != "$literal" else ()
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _fields(inner)


def _stages(definition: Definition, name: str) -> Iterator[Document]:
    return (body for key, body in _fields(definition.pipeline) if key == name and isinstance(body, Mapping))


def _within(path: str, parent: str) -> bool:
    return f"{path}.".startswith(f"{parent}.")


def _encrypted_for(*query_types: str) -> Callable[[Definition], bool]:
    return lambda definition: any(
        name == "queryType" and value in query_types for name, value in _fields(definition.encrypted_fields)
    )


def _is_encrypted(definition: Definition) -> bool:
    return definition.encrypted_fields is not None


def _is_false_bucket(definition: Definition) -> bool:
    name = definition.namespace.partition(".")[2]
    return name.startswith("system.buckets.") and not definition.is_time_series


def _is_sharded_by_time(definition: Definition) -> bool:
    return definition.is_time_series and any(key.startswith(TIME_SERIES_TIME) for key in definition.shard_key)


def _groups_into_unnamed_field(definition: Definition) -> bool:
    return any("" in stage for stage in _stages(definition, "$group"))


def _densifies_a_partition(definition: Definition) -> bool:
    return any(
        _within(str(stage.get("field")), str(other)) or _within(str(other), str(stage.get("field")))
        for stage in _stages(definition, "$densify")
        for other in stage.get("partitionByFields") or ()
    )


def _has_overlapping_wildcard(definition: Definition) -> bool:
    """Whether the wildcard of a compound index also covers one of that index's other fields."""
    for index in definition.indexes:
        projection = index.get("wildcardProjection") or {}
        included = [path for path, is_in in projection.items() if is_in]
        excluded = [path for path, is_in in projection.items() if not is_in]
        only_excludes = bool(excluded) and included in ([], ["_id"])
        for key in index["key"].keys() - {"$**"}:
            if any(_within(key, path) for path in included):
                return True
            if only_excludes and key != "_id" and not any(_within(key, path) for path in excluded):
                return True
    return False


def _has_sphere_index(definition: Definition) -> bool:
    return any("2dsphereIndexVersion" in index for index in definition.indexes)


V70, V80, V82, V83, V90 = Series(7, 0), Series(8, 0), Series(8, 2), Series(8, 3), Series(9, 0)
JAVASCRIPT = ("$where", "$function", "$accumulator", "mapReduce")
HEDGING = ("maxTimeMSForHedgedReads", "opportunisticSecondaryTargeting", "readHedgingMode")
HEDGED_READS = "hedged reads"
COPY_OUT = "Read the data out through a driver, drop the collection, and create it again after the change."

# 8.2 has the changes of 8.1, which was released only for Atlas.
CHANGES = (
    Change(
        V70,
        f"cannot query collections of the Queryable Encryption preview. {COPY_OUT}",
        affects=_is_encrypted,
        breaks=True,
    ),
    Change(V70, "removes free monitoring.", ["setFreeMonitoring"]),
    Change(V70, "removes commands of old drivers. Upgrade the driver.", ["getLastError", "getnonce"]),
    Change(V70, "deprecates an option.", options=["taskExecutorPoolSize"]),
    Change(
        V80,
        f"removes the encrypted query type rangePreview. {COPY_OUT}",
        affects=_encrypted_for("rangePreview"),
        breaks=True,
    ),
    Change(
        V80,
        "can crash on a $group whose output field has an empty name. Name the field in the view.",
        affects=_groups_into_unnamed_field,
        breaks=True,
    ),
    Change(
        V80,
        "keeps system.buckets.* for time series, and before 8.0.5 refuses others. Rename or drop them.",
        affects=_is_false_bucket,
    ),
    Change(
        V80, "deprecates server-side JavaScript. It still runs; prefer aggregation operators.", JAVASCRIPT
    ),
    Change(V80, "ranks null and missing values as equal, so ranks can differ.", ["$rank", "$denseRank"]),
    Change(
        V80,
        "refuses malformed geospatial queries that were accepted before.",
        ["$geoNear", "$geoWithin", "$geoIntersects", "$near", "$nearSphere"],
    ),
    Change(V80, "deprecates index filters. Use query settings.", ["planCacheSetFilter"]),
    Change(V80, "deprecates cleanupOrphaned. Use $shardedDataDistribution.", ["cleanupOrphaned"]),
    Change(V80, "deprecates hedged reads.", [HEDGED_READS]),
    Change(V80, "deprecates the time field in a time series' shard key.", affects=_is_sharded_by_time),
    Change(
        V80,
        "removes or deprecates options. An operator can change them with a restart.",
        options=[
            "storeFindAndModifyImagesInSideCollection",
            "enableFinerGrainedCatalogCacheRefresh",
            "tcmallocAggressiveMemoryDecommit",
        ],
    ),
    Change(
        V82,
        "refuses a $densify whose field overlaps one of its partitionByFields. Change the view.",
        affects=_densifies_a_partition,
        breaks=True,
    ),
    Change(V82, "checks that the field of a $densify overlaps none of its partitionByFields.", ["$densify"]),
    Change(V82, "refuses to $convert binary data to another subtype.", ["$convert"]),
    Change(V82, "removes hedged reads, and ignores requests for them.", [HEDGED_READS], HEDGING),
    Change(
        V82,
        "removes or deprecates options. An operator can change them with a restart.",
        options=["catalogCacheIndexMaxEntries", "metadataRefreshInTransactionMaxWaitBehindCritSecMS"],
    ),
    Change(
        V83,
        "keeps, but no longer creates, a compound wildcard index whose projection covers its other fields. "
        "Create it again without the overlap.",
        affects=_has_overlapping_wildcard,
    ),
    Change(V83, "reports a $facet that is too large as ExceededMemoryLimit, not as 4031700.", ["$facet"]),
    Change(
        V90,
        f"removes the previews of encrypted prefix, suffix and substring queries. {COPY_OUT}",
        affects=_encrypted_for("prefixPreview", "suffixPreview", "substringPreview"),
        breaks=True,
    ),
    Change(
        V90,
        "refuses a $group whose output field has an empty name. Name the field in the view.",
        affects=_groups_into_unnamed_field,
        breaks=True,
    ),
    Change(V90, "runs JavaScript's local Date methods in UTC, not in the host's time zone.", JAVASCRIPT),
    Change(
        V90,
        "interrupts a change stream whose member no longer fits its read preference. Drivers resume it.",
        ["$changeStream"],
    ),
    Change(
        V90,
        "reports a value that a 2dsphere index cannot take as 510 or 511, not as 16755 or 16756.",
        affects=_has_sphere_index,
    ),
    Change(V90, "removes an option.", options=["fleDisableSubstringPreviewParameterLimits"]),
)
# These depend on the queries and the data together, and no counter or definition shows them.
UNSEEN = {V80: "null no longer matches undefined", V90: "null matches more dotted paths through arrays"}


def findings(usage: Usage, running: Series, target: Series) -> list[Finding]:
    operators = [(d, {name for name, _ in _fields(d.pipeline)}) for d in usage.definitions]
    found = []
    for change in (change for change in CHANGES if running < change.series <= target):
        places = [f"{name} in recent use" for name in change.names if name in usage.counted]
        places += [f"the option {name}" for name in change.options if name in usage.options]
        for definition, used in operators:
            # A field of a document can be called mapReduce, but not $where.
            if change.affects(definition) or any(name[0] == "$" and name in used for name in change.names):
                places.append(f"{'the view ' if definition.pipeline else ''}{definition.namespace}")
        if places:
            found.append(Finding(f"MongoDB {change.series} {change.message}", change.breaks, tuple(places)))
    return found


def unseen(running: Series, target: Series) -> list[str]:
    return [f"in {series}, {change}" for series, change in UNSEEN.items() if running < series <= target]
