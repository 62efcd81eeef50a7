"""A router's `explain`, taken apart into what each shard would have answered by itself."""

from provisioning.drivers.connections import Document


def replies_of(reply: Document) -> dict[str, Document]:
    """Return each shard's reply by shard name, or {} unless a router wrapped them."""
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
    """Return the stages that run on what the shards send. MongoDB gives no figures for them."""
    stages = (reply.get("splitPipeline") or {}).get("mergerPart", ())
    return [stage for stage in stages if "$mergeCursors" not in stage]
