"""Whether a version has a newer patch, and whether MongoDB still fixes its series."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime

from provisioning.domain.versions import Series, is_release, sort_key

# The last day of support, from MongoDB's lifecycle schedules. The release feed has no such dates.
END_OF_LIFE = {
    Series.of(series): date.fromisoformat(day)
    for series, day in {
        "4.0": "2022-04-30",
        "4.2": "2023-04-30",
        "4.4": "2024-02-29",
        "5.0": "2024-10-31",
        "5.1": "2022-01-18",
        "5.2": "2022-03-23",
        "5.3": "2022-07-31",
        "6.0": "2025-07-31",
        "6.1": "2023-02-09",
        "6.2": "2023-04-24",
        "6.3": "2023-08-31",
        "7.0": "2027-08-31",
        "7.1": "2024-01-23",
        "7.2": "2024-03-27",
        "7.3": "2024-10-31",
        "8.0": "2029-10-31",
        "8.1": "2025-09-30",
        "8.2": "2026-07-31",
    }.items()
}


def today() -> date:
    return datetime.now(UTC).date()


@dataclass(frozen=True)
class Support:
    # The newest stable release of the series, if that is newer.
    update: str | None = None
    end_of_life: date | None = None

    @property
    def is_end_of_life(self) -> bool:
        return self.end_of_life is not None and self.end_of_life < today()


class Updates:
    """Judges any number of versions by one list of the stable ones."""

    def __init__(self, stable: Iterable[str] = ()) -> None:
        self._newest = {Series.of(version): version for version in sorted(stable, key=sort_key)}

    def support_of(self, version: str) -> Support:
        # A watched server may report nothing yet, or a vendor's suffix, as in 7.0.12-7.
        number = version if is_release(version) else re.split(r"[^0-9.]", version)[0]
        if not is_release(number):
            return Support()
        newest = self._newest.get(series := Series.of(number), number)
        return Support(newest if sort_key(newest) > sort_key(number) else None, END_OF_LIFE.get(series))


def is_end_of_life(version: str) -> bool:
    return Updates().support_of(version).is_end_of_life
