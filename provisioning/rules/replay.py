"""Which mongod binary replays an oplog entry: the one that wrote it.

An entry does not name its writer, so the database's version changes say who that was. While a change is
under way either version can be primary. There the earlier one is taken, unless the entry is beyond it.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

from provisioning.rules.versions import Series, sort_key


class Replayer:
    """Follows the entries in their order. `version` is the binary for the last one."""

    def __init__(
        self, version: str, fcv: Series, changes: Sequence[tuple[datetime, str]], icus: Mapping[str, str]
    ) -> None:
        """`changes` says from when every member ran a version. `icus` has each binary's version of ICU."""
        self.version, self._fcv, self._changes, self._icus = version, fcv, list(changes), icus
        self._icu: str | None = None

    def advance(self, at: datetime, fcv: Series | None = None, icu: str | None = None) -> str:
        """For an entry written at that time, which may set the FCV or hold a collation made by that ICU."""
        while self._changes and self._changes[0][0] <= at:
            self.version, self._icu = self._changes.pop(0)[1], None
        self._fcv, self._icu = fcv or self._fcv, icu or self._icu
        return self.prefer(self.version)

    def prefer(self, version: str) -> str:
        """Changes to that binary if it can open the data, or else to the oldest that can."""
        if not self._opens(version):
            able = filter(self._opens, (self.version, *sorted(self._icus, key=sort_key)))
            version = next(able, self.version)
        self.version = version
        return version

    def _opens(self, version: str) -> bool:
        # mongod aborts on a collation of another ICU than its own.
        return Series.of(version).reads(self._fcv) and self._icu in (None, self._icus.get(version))
