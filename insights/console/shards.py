"""A router's `explain`, taken apart into what each shard would have answered by itself."""

from provisioning.drivers.connections import Document


def replies_of(reply: Document) -> dict[str, Document]:
    """By shard. Empty unless a router wrapped them."""
    if "shards" in reply:  # Of a pipeline.
        return dict(sorted(reply["shards"].items()))
    planned = reply.get("queryPlanner", {}).get("winningPlan", {}).get("shards", ())
    ran = reply.get("executionStats", {}).get("executionStages", {}).get("shards", ())
    stats = {shard["shardName"]: {"executionStats": shard} for shard in ran}
    found = {
        shard["shardName"]: {"queryPlanner": shard} | stats.get(shard["shardName"], {}) for shard in planned
    }
    return dict(sorted(found.items()))


def merging_stages(reply: Document) -> list[Document]:
    """The rest of a pipeline, which runs on what the shards send. MongoDB gives no figures for it."""
    stages = (reply.get("splitPipeline") or {}).get("mergerPart", ())
    return [stage for stage in stages if "$mergeCursors" not in stage]
