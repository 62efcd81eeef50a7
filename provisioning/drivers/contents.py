"""What a namespace holds, and the server's own check of it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pymongo.errors import OperationFailure

from controlplane.refusals import Refusal
from provisioning.domain.sandboxes import is_sandbox_namespace
from provisioning.domain.text import counted, listed
from provisioning.drivers.connections import Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.listings import list_collections, list_indexes
from provisioning.drivers.scratch import PATIENCE_SECONDS

# A collection's or a view's name, and the names of its indexes.
Listing = dict[str, list[str]]


def listing(endpoint: Endpoint, namespace: str) -> Listing:
    found: Listing = {}
    with connected(endpoint, 120) as client:
        for entry in list_collections(client[namespace], {"name": {"$ne": "system.profile"}}):
            indexes = list_indexes(client[namespace], entry["name"]) if "uuid" in entry["info"] else ()
            found[entry["name"]] = sorted(index["name"] for index in indexes)
    return found


def is_building_an_index(endpoint: Endpoint) -> bool:
    match = {"command.createIndexes": {"$exists": True}}
    with connected(endpoint) as client:
        return bool(current_ops(client, match, ["opid"], idleConnections=True, localOps=False))


def drop_unfinished_indexes(endpoint: Endpoint, namespace: str) -> list[str]:
    """Drop and name the indexes that were being built at the restored moment. No primary will finish them."""
    dropped = []
    with connected(endpoint, 600) as client:
        database = client[namespace]
        for name in _stored_collections(endpoint, namespace):
            for index in list_indexes(database, name, includeBuildUUIDs=True):
                if "buildUUID" in index:
                    with suppress(OperationFailure):  # If it stays, the check fails and names it.
                        database.command("dropIndexes", name, index=index["spec"]["name"])
                    dropped.append(f"{name}.{index['spec']['name']}")
    return dropped


def _stored_collections(endpoint: Endpoint, namespace: str) -> list[str]:
    with connected(endpoint, 120) as client:
        stored = list_collections(client[namespace], {"info.uuid": {"$exists": True}})
        return [entry["name"] for entry in stored]


def require(endpoint: Endpoint, namespace: str, expected: Listing) -> None:
    found = listing(endpoint, namespace)
    for name, indexes in expected.items():
        if name not in found:
            raise Refusal("check_failed", f"The restored data lacks the collection {name}.")
        if missing := set(indexes) - set(found[name]):
            raise Refusal("check_failed", f"The restored collection {name} lacks the index {min(missing)}.")


def validate(endpoint: Endpoint, namespace: str) -> str:
    """Validate every document and index entry. That also fixes the counts, which a replay leaves stale."""

    def check(place: tuple[str, str]) -> Document:
        database, name = place
        with connected(endpoint, PATIENCE_SECONDS) as client:
            report = client[database].command("validate", name)
        if not report["valid"]:
            faults = " ".join(map(str, report["errors"]))[:400]
            raise Refusal("check_failed", f"The restored collection {name} is damaged: {faults}")
        return report

    with connected(endpoint, 120) as client:
        # A shared deployment's data is that of its sandboxes.
        databases = sorted({namespace, *filter(is_sandbox_namespace, client.list_database_names())})
    places = [(database, name) for database in databases for name in _stored_collections(endpoint, database)]
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(check, places))
    indexes, records = (sum(report[figure] for report in reports) for figure in ("nIndexes", "nrecords"))
    parts = [
        counted(len(reports), "collection"),
        counted(indexes, "index", "indexes"),
        counted(records, "record"),
    ]
    return f"Checked {listed(parts)}."
