"""Chooses the mongod binary that replays an oplog entry: the one that wrote it.

An entry does not name its writer, so that is inferred from the database's version changes. During a change
either version can be primary. The version from before the change is then used, unless it cannot apply the
entry.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

from provisioning.domain.versions import Series, sort_key

# The entry for a 16 MB document is larger than a document may be.
LARGEST_DOCUMENT = 2**24
# The first releases known to accept such an entry from a client. Earlier ones of these series may not.
FIRST_WITH_LARGE_ENTRIES = ("6.0.16", "7.0.34")


def takes_large_entries(version: str) -> bool:
    return not any(
        Series.of(first) == Series.of(version) and sort_key(version) < sort_key(first)
        for first in FIRST_WITH_LARGE_ENTRIES
    )


class Replayer:
    """Tracks the binary for each oplog entry, in order. `version` is the binary for the last one."""

    def __init__(
        self, version: str, fcv: Series, changes: Sequence[tuple[datetime, str]], icus: Mapping[str, str]
    ) -> None:
        """`changes` says from when every member ran a version. `icus` has each binary's version of ICU."""
        self.version, self._fcv, self._changes, self._icus = version, fcv, list(changes), icus
        self._icu: str | None = None

    def advance(self, at: datetime, fcv: Series | None = None, icu: str | None = None, size: int = 0) -> str:
        """Returns the binary for the next entry, which may set the FCV or hold a collation of that ICU."""
        while self._changes and self._changes[0][0] <= at:
            self.version, self._icu = self._changes.pop(0)[1], None
        self._fcv, self._icu = fcv or self._fcv, icu or self._icu
        return self.prefer(self.version, size)

    def prefer(self, version: str, size: int = 0) -> str:
        """Switches to `version` if it can continue the replay, or else to the current or oldest that can."""
        if not self._can_replay(version, size):
            others = (self.version, *sorted(self._icus, key=sort_key))
            version = next((other for other in others if self._can_replay(other, size)), self.version)
        self.version = version
        return version

    def _can_replay(self, version: str, size: int) -> bool:
        if size > LARGEST_DOCUMENT and not takes_large_entries(version):
            return False
        # mongod aborts on a collation of another ICU than its own.
        return Series.of(version).reads(self._fcv) and self._icu in (None, self._icus.get(version))
