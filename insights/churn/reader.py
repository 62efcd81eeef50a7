"""Feeds a tally with what a member has logged since the last look."""

from pathlib import Path

from insights.churn.tally import Finding, Tally
from insights.logs import files

# The lines of some 6,000 jobs. Of more than this in one minute, only the newest are read.
MOST_BYTES = 16 * 1024 * 1024
# A worker that starts does so for every member of its host.
FIRST_BYTES = 2 * 1024 * 1024


class LogReader:
    """Follows one member's log. It stores nothing: after a restart, a new one begins a little way back."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._tally = Tally()
        self._position = files.BEGINNING
        self._seen: tuple[int, int, int] | None = None

    def findings(self, now: float) -> list[Finding]:
        if (state := self._state()) != self._seen:
            self._read_on()
            self._seen = state
        return self._tally.findings(now)

    def _state(self) -> tuple[int, int, int] | None:
        try:
            found = self._log.lstat()
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns

    def _read_on(self) -> None:
        with files.opened(self._log) as whole:
            start, end = files.distance_to(whole, self._position), files.length(whole)
            if start is None or end - start > MOST_BYTES:
                # Counting on across a gap would understate the rate, and across an overlap double it.
                self._tally = Tally()
                start = end - (FIRST_BYTES if self._position == files.BEGINNING else MOST_BYTES)
            for line in files.forwards(files.cut(whole, start, end)):
                self._tally.read(line.text)
            self._position = files.end_of(whole)
