"""The arguments and results of a switchover's two jobs. Each runs once on every host."""

from typing import Any

from msgspec import Struct

from provisioning.drivers.job_types import JobType
from provisioning.drivers.mongod import Launch

# A file beside a member's old data, with the term and the oplog position of its last write.
LAST_WRITE = "last-write"


class NewSet(Struct, frozen=True):
    """The replica set that takes the old one's place."""

    # The old set's, without its id. It is first started as version 1, which drivers take for a stale one.
    config: dict[str, Any]
    id: str
    # The term before its first election, and the Unix time of its oplog's first entry.
    term: int
    founded_at: int


class ReaddressArgs(Struct):
    # The stand-in's members on this host: those with data, and arbiters.
    folders: list[str]
    arbiters: list[str]
    launch: Launch
    new_set: NewSet
    oplog_mb: int
    heartbeat_ms: int


class Place(Struct):
    """One member, with the folders that its files come from and go to."""

    member: str
    incoming: str
    outgoing: str
    launch: Launch
    # It is needed for the first election, and so starts before the others on its host.
    is_first: bool


class SwapArgs(Struct):
    places: list[Place]
    # None for a standalone.
    new_set: NewSet | None
    # The address of the member that is to be primary.
    favourite: str


class Nothing(Struct):
    pass


class SwapResult(Struct):
    # The highest term that an old member here was seen in.
    old_term: int = 0


READDRESS = JobType("readdress", f"{__package__}.readdress", ReaddressArgs, Nothing)
SWAP = JobType("swap", f"{__package__}.swap", SwapArgs, SwapResult)
