"""The application's work on a member that a stop or a stepdown would break."""

from collections import Counter
from functools import partial

from provisioning.drivers.connections import APP_NAME, Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops

# Anything shorter is a plain read or write, which drivers retry.
LONG_MICROSECONDS = 250_000


def open_work(endpoint: Endpoint, cursors: bool) -> str:
    """Describe the open work, such as "1 transaction, 2 cursors", or return "".

    Cursors survive a stepdown.
    """
    match = {"appName": {"$ne": APP_NAME}, "effectiveUsers.user": {"$ne": "__system"}}
    with connected(endpoint) as client:
        list_ops = partial(current_ops, client, match, idleCursors=cursors, idleSessions=True)
        ops = list_ops()
        if client.is_mongos:
            # It goes on listing a session's last transaction. One that has ended has a clock that stands.
            earlier = {_clock(op) for op in ops if op["type"] == "idleSession"}
            ops = [op for op in list_ops() if _clock(op) not in earlier]
    kinds = Counter(filter(None, map(_kind, ops)))
    return ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in sorted(kinds.items()))


def _clock(op: Document) -> tuple[str, str, int | None]:
    return op["type"], str(op.get("lsid")), op.get("transaction", {}).get("timeOpenMicros")


def _kind(op: Document) -> str | None:
    # A retryable write also has a `transaction` field, without `autocommit`.
    if op.get("transaction", {}).get("parameters", {}).get("autocommit") is False:
        return "transaction"
    if cursor := op.get("cursor"):
        # A change stream or a tailable cursor never ends, and is resumed by its client.
        internal = op.get("ns", "").startswith(("local.", "config."))
        return None if cursor.get("tailable") or internal else "cursor"
    command = op.get("command", {})
    if not (op.get("active") and op.get("effectiveUsers")) or "maxAwaitTimeMS" in command:
        return None
    # These are not retried, and an interrupted one stays partly applied.
    writes_many = command.get("multi") or (op.get("op") == "remove" and command.get("limit") == 0)
    return "operation" if writes_many or op.get("microsecs_running", 0) >= LONG_MICROSECONDS else None
