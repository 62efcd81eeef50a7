"""What monitoring last saw. None always means unknown, never zero. Sizes are bytes, times seconds."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from controlplane.times.moments import shown
from provisioning.domain.observation import MemberRole


class SampleError(StrEnum):
    """Why a sample has no figures. Only the first says that anything is wrong with the member."""

    NO_ANSWER = "no_answer"
    LOGIN_REFUSED = "login_refused"
    NOT_PERMITTED = "not_permitted"
    # Its peers hear from it, or TLS fails: the fault is on the way from Changeover to the member.
    OUT_OF_REACH = "out_of_reach"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class MemberReading:
    address: str
    # When the sample began.
    sampled_at: datetime
    role: MemberRole
    version: str = ""
    trouble: SampleError | None = None
    # A sentence for people; set together with `trouble`.
    error: str = ""
    uptime: float | None = None

    # Beyond its configured delay. Known only for a member that follows a primary.
    lag: float | None = None
    # In its own view of the set.
    sees_primary: bool | None = None
    oplog_window: float | None = None
    # Until the oplog is full, its window is only the set's age.
    oplog_full: bool | None = None

    connections: int | None = None
    connection_limit: int | None = None
    # The process's share of all the cores that it may use, from 0 to 1.
    cpu_share: float | None = None
    # Of the file system that holds its data. What the member cannot write to counts as used.
    disk_used: int | None = None
    disk_total: int | None = None
    resident_memory: int | None = None
    cache_size: int | None = None
    cache_used: int | None = None
    cache_dirty: int | None = None
    queued_operations: int | None = None

    # Per second since the sample before; unknown in the first sample after a restart.
    inserts: float | None = None
    queries: float | None = None
    updates: float | None = None
    deletes: float | None = None
    getmores: float | None = None
    commands: float | None = None
    connections_created: float | None = None
    page_faults: float | None = None
    # Bytes that were wanted and not in the cache.
    cache_reads: float | None = None
    lock_waits: float | None = None
    # Index keys or documents examined, whichever is more.
    scanned: float | None = None
    # Documents returned, updated or deleted.
    returned: float | None = None

    @property
    def is_down(self) -> bool:
        return self.role == MemberRole.DOWN and not self.is_unmonitored

    @property
    def is_unmonitored(self) -> bool:
        """Return whether monitoring cannot read this member, which may be perfectly well."""
        return self.trouble not in (None, SampleError.NO_ANSWER)

    @property
    def up(self) -> bool | None:
        if self.role == MemberRole.DOWN:
            return None if self.is_unmonitored else False
        return True

    @property
    def leads(self) -> bool:
        return self.role in (MemberRole.PRIMARY, MemberRole.STANDALONE)

    def is_stale(self, now: datetime, max_age: float) -> bool:
        return (now - self.sampled_at).total_seconds() > max_age


@dataclass(frozen=True)
class DatabaseSize:
    # Its name inside MongoDB.
    name: str
    data: int
    storage: int
    index: int

    @property
    def on_disk(self) -> int:
        return self.storage + self.index

    @property
    def counted_for_quota(self) -> int:
        """Return the bytes that count against a quota.

        Files do not shrink, so a sandbox's documents count at their own size: a delete frees that.
        """
        return self.data + self.index


@dataclass(frozen=True)
class DeploymentReading:
    # In the order created. Each is sampled on its own, so their times differ.
    members: tuple[MemberReading, ...]
    # Of the newest member sample.
    sampled_at: datetime
    # Without admin, config and local. None until they have been measured.
    sizes: tuple[DatabaseSize, ...] | None = None
    sizes_at: datetime | None = None
    # The addresses of members that have never been sampled.
    unsampled: tuple[str, ...] = ()

    @property
    def primary(self) -> MemberReading | None:
        """Return the primary's reading.

        During an election two samples can both say primary; the later one is right.
        """
        leaders = [member for member in self.members if member.leads]
        return max(leaders, key=lambda member: member.sampled_at, default=None)

    def why_no_data(self, now: datetime, max_age: float) -> str | None:
        """Return why the readings may be outdated or missing, or None.

        A member that is down is no such reason.
        """
        for member in self.members:
            if member.is_stale(now, max_age):
                return f"{member.address} was last sampled at {shown(member.sampled_at)}."
            if member.is_unmonitored:
                return member.error
        return f"{self.unsampled[0]} has not been sampled yet." if self.unsampled else None
