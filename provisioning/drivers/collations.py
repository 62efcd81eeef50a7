"""A collation names the version of ICU that made it, and a mongod built with another aborts on meeting it."""

from pymongo.errors import OperationFailure

from provisioning.drivers.connections import Document, Endpoint, connected

INCOMPATIBLE_VERSION = 161


def in_use(primary: Endpoint) -> dict[str, list[str]]:
    """Return, by ICU version, the collections and views that have a collation or an index with one."""
    own = ["$md.options.collation.version", "$collation.version"]
    versions = {"$setUnion": [own, {"$ifNull": ["$md.indexes.spec.collation.version", []]}]}
    pipeline: list[Document] = [
        {"$listCatalog": {}},
        {"$project": {"name": 1, "version": versions}},
        {"$unwind": "$version"},
        {"$match": {"version": {"$type": "string"}}},
        {"$group": {"_id": "$version", "names": {"$addToSet": "$name"}}},
    ]
    with connected(primary, 30) as client:
        return {found["_id"]: sorted(found["names"]) for found in client.admin.aggregate(pipeline)}


def is_known_to(server: Endpoint, version: str) -> bool:
    """Return whether the server has that ICU version. Reading `local` works before it joins a set."""
    try:
        with connected(server) as client:
            client.local.command(
                "find", "startup_log", limit=1, collation={"locale": "en", "version": version}
            )
    except OperationFailure as error:
        if error.code != INCOMPATIBLE_VERSION:
            raise
        return False
    return True


def version_of(scratch: Endpoint) -> str:
    """Return a binary's ICU version. This creates a collection, so ask only a scratch server."""
    with connected(scratch, 30) as client:
        made = client.probe.create_collection("icu", collation={"locale": "en"})
        return made.options()["collation"]["version"]
