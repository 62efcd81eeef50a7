"""Which charts there are, in the order shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Unit(StrEnum):
    COUNT = "count"
    PER_SECOND = "per_second"
    BYTES = "bytes"
    SECONDS = "seconds"
    # From 0 to 1.
    SHARE = "share"


class Subject(Enum):
    EACH_MEMBER = auto()
    # Whichever member was primary at the time, so that an election does not break the line.
    PRIMARY = auto()
    ALL_MEMBERS = auto()
    SIZES = auto()


@dataclass(frozen=True)
class Chart:
    key: str
    title: str
    unit: Unit
    subject: Subject
    # The name of a stored figure -> its label.
    figures: Mapping[str, str]


def _of_each(figure: str, title: str, unit: Unit) -> Chart:
    return Chart(figure, title, unit, Subject.EACH_MEMBER, {figure: title})


OPERATIONS = {
    name: name.capitalize() for name in ("queries", "inserts", "updates", "deletes", "getmores", "commands")
}
TARGETING = {"scanned": "Scanned", "returned": "Returned or changed"}
CACHE = {"cache_used": "Used", "cache_dirty": "Dirty", "cache_size": "Limit"}
SIZES = {"data": "Data, uncompressed", "storage": "Data on disk", "index": "Indexes"}
CHARTS = (
    Chart("operations", "Operations", Unit.PER_SECOND, Subject.PRIMARY, OPERATIONS),
    Chart("targeting", "Targeting", Unit.PER_SECOND, Subject.PRIMARY, TARGETING),
    _of_each("connections", "Open connections", Unit.COUNT),
    _of_each("connections_created", "New connections", Unit.PER_SECOND),
    _of_each("cpu_share", "CPU", Unit.SHARE),
    _of_each("resident_memory", "Memory", Unit.BYTES),
    Chart("cache", "Cache", Unit.BYTES, Subject.PRIMARY, CACHE),
    _of_each("page_faults", "Page faults", Unit.PER_SECOND),
    _of_each("queued_operations", "Queued operations", Unit.COUNT),
    _of_each("lock_waits", "Lock waits", Unit.PER_SECOND),
    _of_each("lag", "Replication lag", Unit.SECONDS),
    _of_each("oplog_window", "Oplog window", Unit.SECONDS),
    Chart("sizes", "Size", Unit.BYTES, Subject.SIZES, SIZES),
    _of_each("disk_used", "Disk used", Unit.BYTES),
    Chart("state", "Members", Unit.COUNT, Subject.ALL_MEMBERS, {"up": "Up", "leads": "Primary"}),
)
