"""One bounded look through a log on this host."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from insights.logs import files
from insights.logs.files import Line, Position
from insights.logs.filters import Filter
from insights.logs.lines import head_of
from insights.logs.privacy import Audience

DEFAULT_LINES, MAX_LINES = 100, 1000
# A page travels through Redis.
MAX_PAGE_CHARACTERS = 1024 * 1024
SEARCH_SECONDS = 2.0


@dataclass(frozen=True)
class LogRange:
    """The part of a log to read. Either end is a position, or empty for the log's own end."""

    after: str = ""
    before: str = ""
    oldest_first: bool = False
    limit: int = DEFAULT_LINES


@dataclass(frozen=True)
class Page:
    # The position and the text of each.
    lines: list[tuple[str, str]]
    # Where the look stopped, unless it covered the whole stretch. A page can be empty and still have one.
    rest: str
    # Of the log as it was.
    end: str


def read_page(log: Path, stretch: LogRange, wanted: Filter, audience: Audience) -> Page:
    with files.opened(log) as whole:
        start, end = 0, files.length(whole)
        # The oldest files go first, so a position whose file is gone lies before all that is left.
        if after := Position.parse(stretch.after):
            start = files.distance_to(whole, after) or 0
        if before := Position.parse(stretch.before):
            end = files.distance_to(whole, before) or 0
        read = files.forwards if stretch.oldest_first else files.backwards
        lines, rest = _collect(read(files.cut(whole, start, end)), stretch, wanted, audience)
        return Page(lines, rest, str(files.end_of(whole)))


def _collect(
    lines: Iterable[Line], stretch: LogRange, wanted: Filter, audience: Audience
) -> tuple[list[tuple[str, str]], str]:
    found: list[tuple[str, str]] = []
    room, deadline = MAX_PAGE_CHARACTERS, time.monotonic() + SEARCH_SECONDS
    for number, line in enumerate(lines):
        head = head_of(line.text)
        if not stretch.oldest_first and wanted.begins_after(head):
            break
        text = audience.shown(head, line.text) if wanted.admits(head) else ""
        matches = bool(text) and wanted.finds(text)
        is_full = matches and (len(found) == stretch.limit or room <= 0)
        # However slow the host, every look gets further than the last.
        if is_full or (number > 1 and time.monotonic() > deadline):
            return found, str(Position(line.file, line.start if stretch.oldest_first else line.end))
        if matches:
            found.append((str(Position(line.file, line.start)), text))
            room -= len(text)
    return found, ""
