"""What the rules are given about one database, and what they answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from alerts.rules.catalogue import Kind
from insights.readings import DatabaseSize, MemberReading
from provisioning.domain.layout import MemberConfig


@dataclass(frozen=True)
class Finding:
    kind: Kind
    # A member's address, a kind of operation, or empty for the database as a whole.
    subject: str
    at: datetime
    # 1 or 0 for yes or no. None if nothing can be said: an alert then neither fires nor resolves.
    value: float | None = None
    sentence: str = ""
    # The true value may be worse, so this one can fire an alert but not clear it.
    partial: bool = False
    # Added to the rule's hold time.
    extra_hold_seconds: float = 0
    operation_id: UUID | None = None


# With the ids of its database and its team, where it has them.
Found = tuple[UUID | None, UUID | None, Finding]


@dataclass(frozen=True)
class MemberSituation:
    address: str
    conf: MemberConfig = field(default_factory=MemberConfig)
    # Only a reading that can be trusted. There is none during a planned restart.
    reading: MemberReading | None = None
    # Why there is none, where that is monitoring's own fault.
    why_unseen: str | None = None
    # Its last sample found it down, and its planned restart excuses that.
    away: bool = False
    # Its planned restart has outlasted the allowance.
    overran: bool = False
    # Of a sharded cluster.
    part: str = ""

    @property
    def is_down(self) -> bool:
        return self.reading is not None and self.reading.is_down

    @property
    def figures(self) -> MemberReading | None:
        return None if self.is_down else self.reading


@dataclass(frozen=True)
class Resources:
    """A managed member's files, kills and crashes, as its host recorded them."""

    address: str
    files: int
    file_limit: int
    killed_at: datetime | None
    restarts: int
    last_error: str


@dataclass(frozen=True)
class BackupSituation:
    due_at: datetime | None = None
    captured_at: datetime | None = None
    hole_found_at: datetime | None = None
    slice_seconds: float = 60


@dataclass(frozen=True)
class Situation:
    now: datetime
    members: tuple[MemberSituation, ...]
    # False while it is being created, started or deleted.
    in_service: bool = True
    is_replica_set: bool = True
    sizes: tuple[DatabaseSize, ...] | None = None
    quota: int | None = None
    memory: int | None = None
    withdrawn_versions: tuple[str, ...] = ()
    sample_seconds: float = 10
    too_stale: tuple[str, ...] = ()
    backups: BackupSituation = field(default_factory=BackupSituation)
    resources: tuple[Resources, ...] = ()
    # It is a live migration's target, before the cutover.
    is_migrating: bool = False
    # Why and when the watchdog last ended its operations.
    stop: str = ""
    stopped_at: datetime | None = None

    @property
    def read_at(self) -> datetime:
        return max((m.reading.sampled_at for m in self.members if m.reading), default=self.now)

    def all_read_at(self, members: Sequence[MemberSituation]) -> datetime:
        """Returns the time of these members' oldest sample. A hung member's arrives seconds late."""
        return min((m.reading.sampled_at for m in members if m.reading), default=self.now)
