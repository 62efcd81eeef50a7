"""One line of mongod's log, which is a JSON object."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

# The gravest first. The log has each one's initial, and D1 to D5 for debug.
SEVERITIES = ("fatal", "error", "warning", "info", "debug")
SEVERITY_BY_INITIAL = {name[0].upper(): name for name in SEVERITIES}

CLIENT_NAMED, CONNECTION_ENDED, SLOW_OPERATION = 51800, 22944, 51803
# By log id, the attributes that hold a login's user, its database and its address. The first is 6.0's.
LOGINS = {20250: ("principalName", "authenticationDatabase", "remote"), 5286306: ("user", "db", "client")}

_HEAD = re.compile(
    rb'\{"t":\{"\$date":"([-+:.0-9TZ]+)"\}, *"s":"([FEWID])\d?", *"c":"([-\w]+)", *"id":(-?\d{1,10}),'
)


class Head(NamedTuple):
    """The fields that begin every line.

    Filters read only these, which is much cheaper than parsing the line.
    """

    stamp: str
    severity: str
    component: str
    id: int

    @property
    def at(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self.stamp)
        except ValueError:
            return None


def head_of(line: bytes) -> Head | None:
    if match := _HEAD.match(line):
        stamp, initial, component, number = match.groups()
        return Head(stamp.decode(), SEVERITY_BY_INITIAL[initial.decode()], component.decode(), int(number))
    return None


def parsed(line: bytes | str) -> dict[str, Any]:
    """Parse a log line. Returns {} if it is no JSON object, as after a power cut."""
    try:
        found = json.loads(line, parse_constant=str)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def within(document: Any, *path: str) -> Any:
    """Return the value at a path, or None if there is none. Clients choose much of what a line contains."""
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def compact(document: Any) -> str:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"))


@dataclass(frozen=True)
class Entry:
    # Of its start: what is older comes before this.
    position: str
    message: str
    at: datetime | None = None
    severity: str = ""
    component: str = ""
    id: int | None = None
    context: str = ""
    details: Any = None

    @classmethod
    def of(cls, position: str, line: str) -> "Entry":
        head, fields = head_of(line.encode()), parsed(line)
        if not (head and fields):
            return cls(position, line)
        message, context = str(fields.get("msg", "")), str(fields.get("ctx", ""))
        return cls(
            position, message, head.at, head.severity, head.component, head.id, context, fields.get("attr")
        )

    @property
    def details_text(self) -> str:
        return compact(self.details) if self.details else ""
