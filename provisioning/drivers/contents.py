"""What a server's databases hold, and its own check of them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pymongo.errors import OperationFailure

from controlplane.refusals import Refusal
from provisioning.domain import grants
from provisioning.domain.sandboxes import is_sandbox_namespace
from provisioning.domain.text import counted, listed, some
from provisioning.drivers.connections import Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.listings import list_collections, list_indexes
from provisioning.drivers.scratch import PATIENCE_SECONDS

# A collection's or a view's name, and the names of its indexes.
Listing = dict[str, list[str]]
# In a listing, this joins another database's name to its collection's. Neither can contain it.
JOIN = "$"


def databases(endpoint: Endpoint, own: str = "") -> list[str]:
    """Lists the customers' databases. `own` comes first, even if it is empty and so does not exist."""
    with connected(endpoint, 120) as client:
        others = sorted(filter(grants.is_customers, set(client.list_database_names()) - {own}))
    return [own, *others] if own else others


def left_out(endpoint: Endpoint) -> str:
    """Names what a user of all databases has put into `admin`, which no logical copy takes."""
    with connected(endpoint, 120) as client:
        names = sorted(
            name for name in client.admin.list_collection_names() if not name.startswith("system.")
        )
    return f"Left out, since they are in MongoDB's own database admin: {some(names, 5)}." if names else ""


def listing(endpoint: Endpoint, namespace: str) -> Listing:
    """Lists every database's collections, but not a shared server's sandboxes': that takes too long."""
    found: Listing = {}
    names = [
        name for name in databases(endpoint, namespace) if name == namespace or not is_sandbox_namespace(name)
    ]
    with connected(endpoint, 120) as client:
        for database in names:
            prefix = "" if database == namespace else database + JOIN
            for entry in list_collections(client[database], {"name": {"$ne": "system.profile"}}):
                indexes = list_indexes(client[database], entry["name"]) if "uuid" in entry["info"] else ()
                found[prefix + entry["name"]] = sorted(index["name"] for index in indexes)
    return found


def is_building_an_index(endpoint: Endpoint) -> bool:
    match = {"command.createIndexes": {"$exists": True}}
    with connected(endpoint) as client:
        return bool(current_ops(client, match, ["opid"], idleConnections=True, localOps=False))


def drop_unfinished_indexes(endpoint: Endpoint, namespace: str) -> list[str]:
    """Drop and name the indexes that were being built at the restored moment. No primary will finish them."""
    dropped = []
    with connected(endpoint, 600) as client:
        for db, name in _stored_collections(endpoint):
            for index in list_indexes(client[db], name, includeBuildUUIDs=True):
                if "buildUUID" in index:
                    with suppress(OperationFailure):  # If it stays, the check fails and names it.
                        client[db].command("dropIndexes", name, index=index["spec"]["name"])
                    dropped.append(f"{'' if db == namespace else f'{db}.'}{name}.{index['spec']['name']}")
    return dropped


def _stored_collections(endpoint: Endpoint) -> list[tuple[str, str]]:
    names, stored = databases(endpoint), {"info.uuid": {"$exists": True}}
    with connected(endpoint, 600) as client:
        return [(db, entry["name"]) for db in names for entry in list_collections(client[db], stored)]


def require(endpoint: Endpoint, namespace: str, expected: Listing) -> None:
    found = listing(endpoint, namespace)
    for key, indexes in expected.items():
        name = key.replace(JOIN, ".")
        if key not in found:
            raise Refusal("check_failed", f"The restored data lacks the collection {name}.")
        if missing := set(indexes) - set(found[key]):
            raise Refusal("check_failed", f"The restored collection {name} lacks the index {min(missing)}.")


def validate(endpoint: Endpoint) -> str:
    """Validate every document and index entry. That also fixes the counts, which a replay leaves stale."""

    def check(place: tuple[str, str]) -> Document:
        database, name = place
        with connected(endpoint, PATIENCE_SECONDS) as client:
            report = client[database].command("validate", name)
        if not report["valid"]:
            faults = " ".join(map(str, report["errors"]))[:400]
            raise Refusal("check_failed", f"The restored collection {name} is damaged: {faults}")
        return report

    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(check, _stored_collections(endpoint)))
    indexes, records = (sum(report[figure] for report in reports) for figure in ("nIndexes", "nrecords"))
    parts = [
        counted(len(reports), "collection"),
        counted(indexes, "index", "indexes"),
        counted(records, "record"),
    ]
    return f"Checked {listed(parts)}."
