"""The watchdog's arguments and progress."""

from msgspec import Struct

from provisioning.domain.limits import Stop
from provisioning.drivers.access_args import AccessArgs

WATCHDOG_MODULE = f"{__package__}.watchdog"


class MemberArgs(AccessArgs):
    address: str
    is_router: bool
    memory_mb: int
    # By database, the time of the incident that has been stored, which the watchdog can forget.
    entered: dict[str, float]
    # Empty if the member has no database to restrict.
    namespace: str
    routers: list[str]
    # Each sandbox's quota. None unless it is a shared server.
    quota_bytes: int | None
    places: int
    others_file_limit: int
    reserve_bytes: int


class WatchdogArgs(Struct):
    members: dict[str, MemberArgs]
    form: int


class Incident(Struct, frozen=True, omit_defaults=True):
    # When the database was last restricted, or had something ended.
    at: float
    stop: Stop | None = None
    stopped_at: float = 0


class MemberReport(Struct):
    files: int
    file_limit: int
    # By database.
    incidents: dict[str, Incident]


class WatchdogProgress(Struct):
    members: dict[str, MemberReport] = {}
