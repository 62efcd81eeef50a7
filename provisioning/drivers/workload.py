"""Customers' operations, cursors and connections on one member: listing them, and ending them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial

from pymongo.errors import OperationFailure

from provisioning.domain.pressure import Work
from provisioning.drivers.connections import Client, Document
from provisioning.drivers.current_op import current_ops

INTERNAL = ["admin", "config", "local"]
OF_CUSTOMERS: Document = {"effectiveUsers.db": {"$exists": True, "$nin": INTERNAL}}
# A change stream, a tailable cursor and a driver's monitor only wait.
NOT_WAITING: Document = {"cursor.tailable": {"$ne": True}, "command.maxAwaitTimeMS": {"$exists": False}}
ORIGIN = "cursor.originatingCommand"
# A long command arrives cut short, as text.
BLOCKING = re.compile(r"""['"$ ](sort|group|bucket|setWindowFields)|\$truncated.{1,10}aggregate""")
# Beyond this, `top` takes too long to read. It keeps every name that anyone has asked for.
MOST_NAMESPACES = 5000

_current = partial(current_ops, truncateOps=True)


def _is_blocking(op: Document) -> bool:
    return bool(BLOCKING.search(f"{op.get('command')} {op.get('cursor')}"))


def operations(client: Client) -> list[Work]:
    fields = ("effectiveUsers.db", "opid", "microsecs_running", "desc", "op", "command", ORIGIN)
    return [
        Work(
            op["effectiveUsers"][0]["db"],
            op["opid"],
            op.get("microsecs_running", 0) / 1e6,
            thread=op.get("desc", ""),
            is_delete=op.get("op") == "remove",
            is_index_build="createIndexes" in str(op.get("command"))[:40],
            is_blocking=_is_blocking(op),
        )
        for op in _current(client, OF_CUSTOMERS | NOT_WAITING | {"opid": {"$exists": True}}, fields)
    ]


def idle_cursors(client: Client) -> list[Work]:
    match = NOT_WAITING | {"type": "idleCursor"}
    found, now = [], datetime.now(UTC)
    for op in _current(
        client, match, ("ns", "cursor.cursorId", "cursor.createdDate", ORIGIN), idleCursors=True
    ):
        namespace, _, collection = op["ns"].partition(".")
        if namespace not in INTERNAL:
            age = (now - op["cursor"]["createdDate"]).total_seconds()
            found.append(
                Work(namespace, op["cursor"]["cursorId"], age, collection, is_blocking=_is_blocking(op))
            )
    return found


def end(client: Client, work: Iterable[Work]) -> None:
    for each in work:
        if each.collection:
            client[each.namespace].command("killCursors", each.collection, cursors=[each.id])
        else:
            client.admin.command("killOp", op=each.id)


def write_counts(client: Client) -> dict[str, int] | None:
    """Return, by database, a number that changes whenever a write or command ends; None for too many."""
    try:
        totals = client.admin.command("top")["totals"]
    except OperationFailure as error:
        if error.timeout:
            raise
        return None
    del totals["note"]
    counts: dict[str, int] = defaultdict(int)
    for name, own in totals.items():
        counts[name.partition(".")[0]] += own["writeLock"]["count"] + own["commands"]["count"] + 1
    return counts if len(totals) <= MOST_NAMESPACES else None
