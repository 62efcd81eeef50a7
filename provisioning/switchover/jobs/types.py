"""The arguments and results of a switchover's jobs."""

from typing import Any

from bson import ObjectId
from msgspec import Struct

from provisioning.drivers.job_types import JobType
from provisioning.drivers.mongod import Launch
from provisioning.imports.jobs.types import ImportArgs

# A file beside a member's old data, with the term and the oplog position of its last write.
LAST_WRITE = "last-write"
# What a swap reports while it waits for another host to seal the old set.
STANDING_BY = "standing by"
SEAL_BROKEN = "seal_broken"
# A file beside the verdicts, once a new member has answered. The new set may have taken writes from then on.
HAS_STARTED = "has-started"


class NewSet(Struct, frozen=True):
    """The replica set that takes the old one's place."""

    # The old set's, without its id. It is first started as version 1, which drivers take for a stale one.
    config: dict[str, Any]
    id: str
    # The term before its first election, and the Unix time of its oplog's first entry.
    term: int
    founded_at: int

    def first_config(self, heartbeat_ms: int) -> dict[str, Any]:
        timing = {"replicaSetId": ObjectId(self.id), "heartbeatIntervalMillis": heartbeat_ms}
        return self.config | {"version": 1, "settings": self.config["settings"] | timing}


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
    # The stand-in's member, if that still runs.
    beside: Launch | None = None
    is_arbiter: bool = False
    # How the member runs on its old files, while those may yet have to serve.
    before: Launch | None = None


class Live(Struct):
    """A switch that loses no write."""

    # The addresses of the stand-in's members that have data.
    members: list[str]
    # The Unix time of the first entry of their oplog, by which the old set has to be sealed.
    ends_at: int
    heartbeat_ms: int
    # The folder in which this host notes the seal.
    verdicts: str
    # Only for the host that has the follower's checkpoint, and seals.
    following: ImportArgs | None
    operation_id: str


class SwapArgs(Struct):
    places: list[Place]
    # None for a standalone.
    new_set: NewSet | None
    # The address of the member that is to be primary.
    favourite: str
    live: Live | None = None


class Nothing(Struct):
    pass


class SwapResult(Struct):
    # The highest term that an old member here was seen in.
    old_term: int = 0


FOLLOW = JobType("follow_stand_in", f"{__package__}.follow", ImportArgs, Nothing)
READDRESS = JobType("readdress", f"{__package__}.readdress", ReaddressArgs, Nothing)
SWAP = JobType("swap", f"{__package__}.swap", SwapArgs, SwapResult)
