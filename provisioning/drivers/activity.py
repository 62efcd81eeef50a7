"""Lists the application's open work on a member."""

import hashlib
from collections.abc import Iterable
from functools import partial

from controlplane.text import one_line
from provisioning.domain.open_work import BRIEF_SECONDS, Work, WorkKind
from provisioning.drivers.connections import APP_NAME, ROUTER_USER, Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops

MAX_NAME_LENGTH = 90
# An idle cursor's age. `$$NOW` is the server's own clock.
CURSOR_AGE = {"$set": {"cursorMillis": {"$subtract": ["$$NOW", "$cursor.createdDate"]}}}


def open_work(endpoint: Endpoint, cursors: bool, users: Iterable[tuple[str, str]] = ()) -> list[Work]:
    """Lists it, with cursors only if asked: they survive a stepdown.

    The server gives only a digest of an idle cursor's user, so `users` has the names and databases to try.
    """
    match = {
        "appName": {"$ne": APP_NAME},
        "effectiveUsers.user": {"$ne": "__system"},
        "lsid.uid": {"$nin": [_digest("__system", "local"), _digest(ROUTER_USER, "admin")]},
    }
    with connected(endpoint) as client:
        list_ops = partial(current_ops, client, match, (), CURSOR_AGE, idleCursors=cursors, idleSessions=True)
        ops = list_ops()
        if client.is_mongos:
            # It goes on listing a session's last transaction. One that has ended has a clock that stands.
            earlier = {_clock(op) for op in ops if op["type"] == "idleSession"}
            ops = [op for op in list_ops() if _clock(op) not in earlier]
    found = [(kind, op) for op in ops if (kind := _kind(op)) and (cursors or kind != WorkKind.CURSOR)]
    names = {_digest(name, database): name for name, database in users} if found else {}
    return [_work(kind, op, names) for kind, op in found]


def _digest(name: str, database: str) -> bytes:
    return hashlib.sha256(f"{name}@{database}".encode()).digest()


def _clock(op: Document) -> tuple[str, str, int | None]:
    return op["type"], str(op.get("lsid")), op.get("transaction", {}).get("timeOpenMicros")


def _kind(op: Document) -> WorkKind | None:
    # A retryable write also has a `transaction` field, without `autocommit`.
    if op.get("transaction", {}).get("parameters", {}).get("autocommit") is False:
        return WorkKind.TRANSACTION
    if cursor := op.get("cursor"):
        # A change stream or a tailable cursor never ends, and is resumed by its client.
        internal = op.get("ns", "").startswith(("local.", "config."))
        return None if cursor.get("tailable") or internal else WorkKind.CURSOR
    command = op.get("command", {})
    if not (op.get("active") and op.get("effectiveUsers")) or "maxAwaitTimeMS" in command:
        return None
    if _writes_many(op, command):
        return WorkKind.MULTI_WRITE
    if op.get("microsecs_running", 0) < BRIEF_SECONDS * 1e6:
        return None
    return WorkKind.INDEX_BUILD if "createIndexes" in command else WorkKind.OPERATION


def _writes_many(op: Document, command: Document) -> bool:
    """Whether it is a write that drivers do not retry, and that stays partly applied if it is interrupted."""
    if command.get("multi") or (op.get("op") == "remove" and command.get("limit") == 0):
        return True
    # A router shows the whole command, without its statements. One that can be retried has a number.
    if command.keys() & {"update", "delete", "bulkWrite"} and "findAndModify" not in command:
        return "txnNumber" not in command
    stages = command.get("pipeline")
    return isinstance(stages, list) and any(stage.keys() & {"$out", "$merge"} for stage in stages[-1:])


def _work(kind: WorkKind, op: Document, names: dict[bytes, str]) -> Work:
    microseconds = op.get("microsecs_running", 0)
    if kind == WorkKind.TRANSACTION:
        microseconds = op["transaction"].get("timeOpenMicros", microseconds)
    elif kind == WorkKind.CURSOR:
        microseconds = 1000 * (op.get("cursorMillis") or 0)
    users = (user["user"] for user in op.get("effectiveUsers", ()))
    return Work(
        kind,
        microseconds / 1e6,
        namespace=_short(op.get("ns", "").removesuffix(".$cmd")),
        user=_short(next(users, "") or names.get(op.get("lsid", {}).get("uid", b""), "")),
        application=_short(op.get("appName", "")),
        ip=op.get("client", "").rpartition(":")[0].strip("[]"),
    )


def _short(text: str) -> str:
    return one_line(text)[:MAX_NAME_LENGTH]
