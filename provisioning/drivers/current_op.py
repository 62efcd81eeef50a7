"""MongoDB's `$currentOp`: the operations, cursors, sessions and connections of one member."""

from collections.abc import Iterable

from provisioning.drivers.connections import Client, Document


def current_ops(
    client: Client, match: Document, fields: Iterable[str] = (), *stages: Document, **options: bool
) -> list[Document]:
    """Return the entries that `match`, whole or with only `fields`. `options` are `$currentOp`'s own."""
    # Without `localOps`, a router would answer with the shards' work and not its own.
    pipeline = [{"$currentOp": {"allUsers": True, "localOps": True, **options}}, {"$match": match}, *stages]
    if fields:
        pipeline.append({"$project": dict.fromkeys(fields, 1)})
    return list(client.admin.aggregate(pipeline, batchSize=100_000))
