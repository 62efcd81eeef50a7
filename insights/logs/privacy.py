"""What of a member's log a database's team may read. Searches see only what passes through here."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from insights.logs.lines import LOGINS, SLOW_OPERATION, Head, compact, parsed, within
from insights.own_clients import is_changeovers

# A slow write of a user or of a signing key is logged with the password's hashes, or with the key.
_HOLDS_KEYS = re.compile(r'admin\.system\.(?:users|keys)|storedKey\\*"|serverKey|"purpose":"HMAC"')
WITHHELD = {"withheld": "These details can hold keys, so Changeover does not show them."}

SLOW_ATTRIBUTES = (
    *("type", "ns", "appName", "command", "originatingCommand", "planSummary", "keysExamined"),
    *("docsExamined", "hasSortStage", "usedDisk", "nreturned", "nMatched", "nModified", "nUpserted"),
    *("ninserted", "ndeleted", "keysInserted", "keysDeleted", "writeConflicts", "numYields", "queryHash"),
    *("errMsg", "errName", "errCode", "reslen", "remote", "durationMillis"),
)
# They have no plan, and succeed only for someone with rights to the collection.
GUARDED_COMMANDS = ("insert", "create", "createIndexes", "collMod", "drop", "dropIndexes")
# By log id, the attributes shown of what the server did to one collection.
COLLECTION_LINES = {
    20320: ("namespace", "options"),  # Created.
    20318: ("namespace",),  # Dropped.
    20384: ("namespace", "properties"),  # An index build starts,
    20345: ("namespace", "index"),  # and is done.
    5479200: ("namespace", "index", "numDeleted", "durationMillis"),  # Expired documents are deleted.
}
_ENVELOPE = ("t", "s", "c", "id", "ctx", "msg")


@dataclass(frozen=True)
class Sandbox:
    namespace: str
    # A restore inherits its namespace, so an earlier database may have had it on this server.
    created_at: datetime


@dataclass(frozen=True)
class Audience:
    secrets: tuple[str, ...] = ()
    sandbox: Sandbox | None = None

    def shown(self, head: Head | None, line: bytes) -> str:
        """Return the line as this audience may read it, or "" if they may not."""
        if self.sandbox:
            text = _for_sandbox(self.sandbox, head, line) if head else ""
        else:
            text = _without_keys(line.decode(errors="replace").replace("\0", "").strip())
        for secret in filter(None, self.secrets):
            text = text.replace(secret, "xxx")
        return text


def _without_keys(text: str) -> str:
    # The first test spares nearly every line the pattern.
    if not (("Key" in text or "system." in text or "HMAC" in text) and _HOLDS_KEYS.search(text)):
        return text
    return _with_attributes(fields, WITHHELD) if (fields := parsed(text)) else ""


def _for_sandbox(sandbox: Sandbox, head: Head, line: bytes) -> str:
    """Filter a line for a sandbox by allow-lists of lines and attributes, so a new version's stay hidden."""
    is_listed = head.id == SLOW_OPERATION or head.id in LOGINS or head.id in COLLECTION_LINES
    if not (is_listed and sandbox.namespace.encode() in line and head.at and head.at >= sandbox.created_at):
        return ""
    fields = parsed(line)
    attributes = fields.get("attr")
    if not isinstance(attributes, dict) or not (names := _own(sandbox.namespace, head.id, attributes)):
        return ""
    return _with_attributes(fields, {name: attributes[name] for name in names if name in attributes})


def _own(namespace: str, log_id: int, attributes: dict[str, Any]) -> tuple[str, ...]:
    if log_id in LOGINS:
        user, database, _ = (attributes.get(name) for name in LOGINS[log_id])
        is_own = database == namespace and not is_changeovers(
            user, within(attributes, "doc", "application", "name")
        )
        return (*LOGINS[log_id], "mechanism", "doc") if is_own else ()
    if log_id in COLLECTION_LINES:
        return COLLECTION_LINES[log_id] if _is_collection_of(namespace, attributes.get("namespace")) else ()
    is_own = _is_collection_of(namespace, attributes.get("ns")) and _needed_a_role(attributes)
    return SLOW_ATTRIBUTES if is_own and not is_changeovers(None, attributes.get("appName")) else ()


def _needed_a_role(slow: dict[str, Any]) -> bool:
    """Return whether a command needed a role on its namespace.

    A neighbour can aim one at any namespace if it is refused or needs no role there.
    """
    if "planSummary" in slow:
        return True
    command = slow.get("command")
    name = next(iter(command), "") if isinstance(command, dict) else ""
    return "errCode" not in slow and name in GUARDED_COMMANDS


def _is_collection_of(namespace: str, name: Any) -> bool:
    database, _, collection = str(name).partition(".")
    return database == namespace and collection != "" and not collection.startswith("$")


def _with_attributes(fields: dict[str, Any], attributes: dict[str, Any]) -> str:
    return compact({name: fields.get(name) for name in _ENVELOPE} | {"attr": attributes})
