"""What a transport is given, and how it fails."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from alerts.rules.meter import Action

LONGEST_PAUSE_SECONDS = 600


@dataclass(frozen=True)
class Message:
    # The same in every attempt.
    id: str
    # Such as `alert.resolved`, and the same for people, such as "Resolved".
    event: str
    status: str
    happened_at: datetime
    action: Action
    dedup_key: str
    severity: str
    kind: str
    # Each of these two is a single line.
    headline: str
    summary: str
    advice: str
    since: datetime
    url: str
    runbook_url: str
    source: str = "Changeover"
    # The service region, for a transport that has several.
    region: str = ""
    # Label and text, in the order shown.
    facts: dict[str, str] = field(default_factory=dict)
    # Label and URL of the page that it is about and, for some kinds, of the page on which to act.
    links: dict[str, str] = field(default_factory=dict)
    # The facts again, for programs.
    data: dict[str, Any] = field(default_factory=dict)
    # The private networks that a URL may lead to.
    allowed_networks: Sequence[str] = ()
    signing_secrets: Sequence[str] = field(default=(), repr=False)


class SendError(Exception):
    """A send failed, and a retry may work. `in_doubt` means that the message may have arrived anyway."""

    def __init__(self, answer: str, *, in_doubt: bool = False) -> None:
        super().__init__(answer)
        self.in_doubt = in_doubt


class Refused(SendError):
    """The destination rejected the message, and a retry cannot help."""


class Throttled(SendError):
    """The destination takes nothing for now, this message or any other."""

    def __init__(self, answer: str, seconds: float | None) -> None:
        super().__init__(answer)
        self.seconds = seconds


class Transport(Protocol):
    # An acknowledge and a resolve follow each trigger.
    follows_up: bool
    # The destination holds an incident open until it gets a resolve, so even a former one is owed that.
    keeps_incidents: bool
    # The most that one destination takes in a minute.
    per_minute: int | None

    def clean(self, typed: str) -> str:
        """Returns a pasted destination in its normal form, or raises a Refusal."""

    def label(self, destination: str) -> str:
        """Returns as much of the destination as may be shown."""

    def send(self, destination: str, message: Message) -> str:
        """Sends the message and returns the destination's answer, or raises a SendError."""


def retry_after(header: str) -> float | None:
    seconds = re.fullmatch(r"[0-9]{1,9}", header)
    return min(int(seconds[0]), LONGEST_PAUSE_SECONDS) if seconds else None


def shortened(text: str, most_bytes: int) -> str:
    """Truncates text to a size in UTF-8 bytes, which also satisfies a limit in characters."""
    encoded = text.encode(errors="replace")
    if len(encoded) <= most_bytes:
        return encoded.decode()
    return encoded[: most_bytes - len("…".encode())].decode(errors="ignore") + "…"
