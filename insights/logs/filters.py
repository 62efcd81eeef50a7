"""Which lines to show, from what people type."""

import re
from dataclasses import dataclass
from datetime import datetime

from controlplane.refusals import Refusal
from controlplane.text import bare, one_line
from insights.logs.lines import SEVERITIES, Head
from provisioning.domain.text import listed

MAX_SEARCH_LENGTH = 200
# Threads stamp their lines before they write them, so the log is only nearly in order.
DISORDER_SECONDS = 60


@dataclass(frozen=True)
class Filter:
    # This one, and every graver one.
    severity: str = ""
    component: str = ""
    # Unix time.
    since: float | None = None
    until: float | None = None
    # Folded to lower case, and separated by spaces. A line has to hold them all.
    words: str = ""

    @classmethod
    def typed(
        cls,
        severity: str = "",
        component: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        search: str = "",
    ) -> "Filter":
        first, last = (at.timestamp() if at else None for at in (since, until))
        if first is not None and last is not None and last < first:
            raise Refusal(
                "invalid_time", "“Until” is earlier than “since”. Swap them, or add the date.", field="until"
            )
        return cls(_severity(severity), _component(component), first, last, _words(search))

    def admits(self, head: Head | None) -> bool:
        if not head:
            return self == Filter(words=self.words)
        if self.component and head.component != self.component:
            return False
        if self.severity and SEVERITIES.index(head.severity) > SEVERITIES.index(self.severity):
            return False
        return self.since is self.until is None or self._covers(head)

    def _covers(self, head: Head) -> bool:
        if not (at := head.at):
            return False
        is_early = self.since is not None and at.timestamp() < self.since
        return not is_early and (self.until is None or at.timestamp() <= self.until)

    def begins_after(self, head: Head | None) -> bool:
        """Return whether the line is so far before `since` that no earlier line can match."""
        if self.since is None or not head or not (at := head.at):
            return False
        return at.timestamp() < self.since - DISORDER_SECONDS

    def finds(self, text: str) -> bool:
        folded = text.casefold() if self.words else ""
        return all(word in folded for word in self.words.split())


def _severity(typed: str) -> str:
    if not (text := bare(typed).lower()):
        return ""
    for name in SEVERITIES:
        if name.startswith(text):
            return name
    raise Refusal("invalid_severity", f"The severity is {listed(SEVERITIES, 'or')}.", field="severity")


def _component(typed: str) -> str:
    if re.fullmatch(r"[-A-Z0-9_]{0,30}", text := bare(typed).upper()):
        return text
    raise Refusal("invalid_component", "Name one component, such as COMMAND or NETWORK.", field="component")


def _words(typed: str) -> str:
    if len(typed) > MAX_SEARCH_LENGTH:
        cause = f"A search has at most {MAX_SEARCH_LENGTH} characters."
        raise Refusal("invalid_search", cause, field="search")
    return " ".join(filter(None, map(bare, one_line(typed).casefold().split())))
