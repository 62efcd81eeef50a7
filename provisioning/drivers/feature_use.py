"""Reads which features a server has been used for. It reads no customer's document."""

from collections.abc import Iterator

from provisioning.domain.feature_changes import HEDGED_READS, Definition
from provisioning.drivers.connections import Document, Endpoint, connected

CATALOG_SECONDS = 20
STATUS = {"serverStatus": 1} | dict.fromkeys(("wiredTiger", "tcmalloc", "locks", "repl"), 0)


def counted(member: Endpoint) -> set[str]:
    """Return the commands, stages and operators that the member has run since it started."""
    with connected(member) as client:
        status = client.admin.command(STATUS)
    metrics = status["metrics"]
    operators = _leaves({name: metrics.get(name, {}) for name in ("aggStageCounters", "operatorCounters")})
    commands = metrics.get("commands", {}).items()
    found = {name for name, count in operators if count}
    found |= {name for name, counts in commands if isinstance(counts, dict) and counts.get("total")}
    if status.get("hedgingMetrics", {}).get("numTotalHedgedOperations"):
        found.add(HEDGED_READS)
    return found


def options(member: Endpoint) -> set[str]:
    with connected(member) as client:
        return {name for name, _ in _leaves(client.admin.command("getCmdLineOpts")["parsed"])}


def _leaves(document: Document) -> Iterator[tuple[str, object]]:
    for name, value in document.items():
        yield from _leaves(value) if isinstance(value, dict) else [(name, value)]


def definitions(primary: Endpoint) -> list[Definition]:
    """Return the views, and the few collections that a rule could concern. The server does the sifting."""
    present = {"$exists": True}
    candidates = [
        {"type": "view"},
        {"md.options.encryptedFields": present},
        {"name": {"$regex": r"^system\.buckets\."}, "md.options.timeseries": {"$exists": False}},
        {"md.indexes.spec.wildcardProjection": present},
        {"md.indexes.spec.2dsphereIndexVersion": present},
    ]
    fields = {
        "_id": 0,
        "ns": 1,
        "pipeline": 1,
        "encrypted": "$md.options.encryptedFields",
        "timeseries": "$md.options.timeseries",
        "indexes": "$md.indexes.spec",
    }
    pipeline: list[Document] = [
        {"$listCatalog": {}},
        {"$match": {"db": {"$nin": ["admin", "config", "local"]}, "$or": candidates}},
        {"$project": fields},
    ]
    with connected(primary, CATALOG_SECONDS) as client:
        return [
            Definition(
                entry["ns"],
                entry.get("pipeline", ()),
                entry.get("encrypted"),
                "timeseries" in entry,
                entry.get("indexes", ()),
            )
            for entry in client.admin.aggregate(pipeline, batchSize=100_000)
        ]


def sharded_time_series(config_primary: Endpoint) -> list[Definition]:
    with connected(config_primary, CATALOG_SECONDS) as client:
        entries = client.config.collections.find({"timeseriesFields": {"$exists": True}}, {"key": 1})
        return [
            Definition(
                entry["_id"].replace(".system.buckets.", ".", 1),
                is_time_series=True,
                shard_key=[*entry["key"]],
            )
            for entry in entries
        ]
