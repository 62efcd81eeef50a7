"""The figures of a "Slow query" line, for its summary. It sees only what `privacy` has let through."""

import json
from dataclasses import dataclass
from typing import Any

from insights.logs.lines import SLOW_OPERATION, Entry, within

# Where each command has its filter. `q` is that of one statement of an update or a delete.
_FILTERS = ("filter", "query", "q", "pipeline")
_COUNTS = {
    "keysExamined": ("key examined", "keys examined"),
    "docsExamined": ("document examined", "documents examined"),
    "nreturned": ("returned", "returned"),
    "nModified": ("modified", "modified"),
    "ndeleted": ("deleted", "deleted"),
    "ninserted": ("inserted", "inserted"),
}


@dataclass(frozen=True)
class SlowQuery:
    milliseconds: int
    operation: str
    namespace: str
    # Or an aggregation's pipeline. Empty if the line has neither.
    filter: str
    sort: str
    plan: str
    counts: list[str]
    error: str


def slow_query(entry: Entry) -> SlowQuery | None:
    details = entry.details
    if entry.id != SLOW_OPERATION or not isinstance(within(details, "durationMillis"), int):
        return None
    command = _document(details.get("command"))
    # A getMore names only its cursor.
    asked = _document(details.get("originatingCommand")) or command
    name = next(iter(command), "command")
    operation = {"update": "update", "remove": "delete"}.get(str(details.get("type")), name)
    namespace = str(details.get("ns", ""))
    if namespace.endswith(".$cmd") and isinstance(command.get(name), str):
        namespace = namespace.removesuffix("$cmd") + command[name]
    return SlowQuery(
        details["durationMillis"],
        operation,
        namespace,
        next((_text(asked[key]) for key in _FILTERS if key in asked), ""),
        _text(asked["sort"]) if asked.get("sort") else "",
        str(details.get("planSummary", "")),
        [
            f"{number:,} {one if number == 1 else many}"
            for key, (one, many) in _COUNTS.items()
            if isinstance(number := details.get(key), int)
        ],
        str(details.get("errName", "")),
    )


def _document(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
