"""Results go to standard output, as text or JSON. Progress and advice go to standard error."""

import json
import os
import sys
import time
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from changeover_client.text import printable

# In a log, a status that keeps changing, such as a count of documents, gets a line this often.
STATUS_SECONDS = 10
ERASE_LINE = "\r\x1b[K"


class Output:
    def __init__(self, is_json: bool = False, is_quiet: bool = False) -> None:
        self.is_json, self.is_quiet = is_json, is_quiet
        self.is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not is_quiet
        self._began, self._status, self._logged_at = time.monotonic(), "", float("-inf")

    def result(self, value: object, lines: Iterable[str]) -> None:
        self.clear()
        for line in [json.dumps(value, indent=2)] if self.is_json else map(printable, lines):
            print(line)
        sys.stdout.flush()

    def tell(self, line: str) -> None:
        """Prints an error or what to do next, even with --quiet."""
        self.clear()
        print(printable(line), file=sys.stderr, flush=True)

    def progress(self, line: str) -> None:
        if not self.is_quiet:
            self.tell(line)

    def status(self, text: str) -> None:
        """Shows what is happening now: on a terminal in one line that is redrawn, otherwise now and then."""
        now = time.monotonic()
        if self.is_live:
            line = _fitted(printable(f"[{duration(now - self._began)}] {text}"), _columns() - 1)
            print(ERASE_LINE + line, end="", file=sys.stderr, flush=True)
        elif text and text != self._status and now - self._logged_at >= STATUS_SECONDS:
            self.progress(f"  {text}")
            self._status, self._logged_at = text, now

    def clear(self) -> None:
        if self.is_live:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)


def _columns() -> int:
    return os.get_terminal_size(sys.stderr.fileno()).columns or 80


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(bool(unicodedata.combining(letter)) for letter in text)


def _fitted(text: str, columns: int) -> str:
    """Cuts text to one row, since a line that wraps cannot be redrawn."""
    text = text[:columns]
    while _width(text) > columns:
        text = text[:-1]
    return text


def table(header: str, rows: Iterable[Sequence[object]]) -> list[str]:
    """Aligns rows under a header of words. With an empty header there is none."""
    cells = [["-" if cell in (None, "") else str(cell) for cell in row] for row in rows]
    cells = [header.split(), *cells] if header else cells
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m"
        if minutes >= 60
        else f"{minutes}m{rest:02}s"
        if minutes
        else f"{rest}s"
    )


def moment(time_text: str | None) -> str | None:
    """Returns a time in UTC, in a form that `restore --at` takes."""
    return time_text and f"{datetime.fromisoformat(time_text).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def size(count: int | None) -> str | None:
    if count is None:
        return None
    return f"{count / 2**30:.1f} GB" if count >= 2**30 else f"{count / 2**20:.1f} MB"
