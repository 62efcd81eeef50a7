"""The members' current state, as they report it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from controlplane.times.durations import duration
from provisioning.domain.cluster import CONFIG, ROUTERS, title_of
from provisioning.domain.layout import MemberConfig
from provisioning.domain.spec import Stamp

# While one voter restarts, w:majority writes wait for the others, for as long as those are behind.
CAUGHT_UP_SECONDS = 2
MAX_LAG_SECONDS = 30
# Disk space that even an empty member takes: its journal files are preallocated.
JOURNAL_MB = 300


class MemberRole(StrEnum):
    PRIMARY = "primary"
    SECONDARY = "secondary"
    ARBITER = "arbiter"
    STANDALONE = "standalone"
    ROUTER = "router"
    STARTING = "starting"
    RECOVERING = "recovering"
    DOWN = "down"

    @classmethod
    def of_state(cls, state: int) -> "MemberRole":
        """Returns the role for a state number from replSetGetStatus."""
        known = {0: cls.STARTING, 1: cls.PRIMARY, 2: cls.SECONDARY, 5: cls.STARTING, 7: cls.ARBITER}
        return known.get(state, cls.DOWN if state in (6, 8) else cls.RECOVERING)


def lag_behind(primary_time: float, member_time: float, delay: float) -> float:
    """Returns the lag beyond the delay. Members are read at different times, so one can seem ahead."""
    return max(0.0, primary_time - member_time - delay)


@dataclass(frozen=True)
class MemberView:
    address: str
    role: MemberRole
    conf: MemberConfig = field(default_factory=MemberConfig)
    writable: bool = False
    version: str = ""
    # The spec that it runs, and the one that it would be started with if it stopped now.
    stamp: Stamp | None = None
    assigned: Stamp | None = None
    # A rolling restart has stopped it, and has not seen it come back.
    stopped_by_us: bool = False
    pid: int | None = None
    uptime: float = 0
    # None for an arbiter, which reports its binary's and not the set's.
    fcv: str | None = None
    fcv_target: str | None = None
    # Seconds behind the primary, beyond its configured delay.
    lag: float = 0
    # If a roll has found it steadily behind: the lag up to which it counts as caught up.
    usual_lag: float = 0
    sync_source: str = ""
    # Its role as the primary sees it: a too old arbiter reports itself healthy while it is unreachable.
    # If no primary answers, a silent member has the role that any other sees.
    role_seen_by_set: MemberRole | None = None
    # False if the primary's configuration lacks it: before it is added, and after it is removed.
    is_in_config: bool = True
    # No other member's oplog reaches back to its last write.
    is_too_stale: bool = False
    # During an initial sync, the share of the data that it has copied.
    copied: float | None = None

    @property
    def answers(self) -> bool:
        return self.role != MemberRole.DOWN

    @property
    def is_lost(self) -> bool:
        """Whether neither Changeover nor the set reaches it. One that is only slow to answer still votes."""
        return not self.answers and self.role_seen_by_set in (None, MemberRole.DOWN)

    @property
    def leads(self) -> bool:
        return self.role in (MemberRole.PRIMARY, MemberRole.STANDALONE)

    @property
    def why_not_serving(self) -> str | None:
        if not self.answers:
            return f"{self.address} does not answer"
        if self.leads:
            return None if self.writable else f"{self.address} does not accept writes yet"
        if self.is_too_stale:
            return f"{self.address} has fallen off the oplog"
        if self.role not in (MemberRole.SECONDARY, MemberRole.ARBITER, MemberRole.ROUTER):
            return f"{self.address} is {self.role}"
        if self.role_seen_by_set not in (None, self.role):
            return f"the primary does not see {self.address} as {self.role}"
        return None

    @property
    def is_behind(self) -> bool:
        return self.lag > max(self.usual_lag, CAUGHT_UP_SECONDS if self.conf.votes else MAX_LAG_SECONDS)

    @property
    def why_unsettled(self) -> str | None:
        behind = f"{self.address} is {duration(self.lag)} behind" if self.is_behind else None
        return self.why_not_serving or behind


@dataclass(frozen=True)
class OplogWindow:
    seconds: float
    # What it would hold if writes went on as in the last second or two.
    at_present_rate: float


@dataclass(frozen=True)
class IndexBuild:
    namespace: str
    seconds: float
    # Of its present phase, such as scanning the collection.
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Footprint:
    """The primary's disk use, and the free space on its disk."""

    data_mb: float
    free_mb: float
    oplog_limit_mb: float = 0
    oplog_used_mb: float = 0
    oplog_seconds: float = 0

    @property
    def copy_mb(self) -> float:
        """The disk space that a member takes after its initial sync."""
        return self.data_mb + JOURNAL_MB


@dataclass(frozen=True)
class Observation:
    members: tuple[MemberView, ...]
    term: int = 0
    # Namespaces on which an index is being built.
    index_builds: tuple[str, ...] = ()
    oldest_build: IndexBuild | None = None
    # None until the oplog is full: before that, its window is only the set's age.
    oplog: OplogWindow | None = None
    # Addresses in the replica-set configuration that Changeover does not manage.
    strangers: tuple[str, ...] = ()
    config_version: int = 0
    # Whether a majority has confirmed any write of the present primary.
    has_confirmed_in_term: bool = True
    # Its name, if it is one part of a cluster.
    part: str = ""
    # For a whole cluster: each part, as it would be observed alone.
    parts: Mapping[str, "Observation"] = field(default_factory=dict)

    @classmethod
    def of_cluster(cls, parts: Mapping[str, "Observation"]) -> "Observation":
        """Combines the observations of a cluster's parts.

        A router reports no FCV, so it is given that of the config servers, which are raised last.
        """
        targets = (part.primary.fcv_target for part in parts.values() if part.primary)
        fcv, target = parts[CONFIG].fcv, next(filter(None, targets), None)
        routers = tuple(replace(member, fcv=fcv, fcv_target=target) for member in parts[ROUTERS].members)
        parts = {**parts, ROUTERS: replace(parts[ROUTERS], members=routers)}
        builds = (part.oldest_build for part in parts.values() if part.oldest_build)
        return cls(
            tuple(member for part in parts.values() for member in part.members),
            term=sum(part.term for part in parts.values()),
            index_builds=tuple(sorted({name for part in parts.values() for name in part.index_builds})),
            oldest_build=max(builds, key=lambda build: build.seconds, default=None),
            parts=parts,
        )

    def with_usual_lags(self, lags: Mapping[str, float]) -> "Observation":
        members = tuple(replace(member, usual_lag=lags.get(member.address, 0)) for member in self.members)
        parts = {name: part.with_usual_lags(lags) for name, part in self.parts.items()}
        return replace(self, members=members, parts=parts)

    @property
    def is_routers(self) -> bool:
        return self.part == ROUTERS

    @property
    def sets(self) -> dict[str, "Observation"]:
        """The replica sets by part name. Outside a cluster there is one, with an empty name."""
        return {name: part for name, part in self.parts.items() if name != ROUTERS} or {self.part: self}

    @property
    def has_every_primary(self) -> bool:
        return all(part.primary for part in self.sets.values())

    def __getitem__(self, address: str) -> MemberView:
        return next(member for member in self.members if member.address == address)

    @property
    def primary(self) -> MemberView | None:
        """The member that takes writes. In a cluster, that is any router that answers."""
        if router := next((member for member in self.members if member.role == MemberRole.ROUTER), None):
            return router
        if self.parts:
            return None
        leaders = [member for member in self.members if member.leads]
        return leaders[0] if len(leaders) == 1 else None

    @property
    def fcv(self) -> str | None:
        return self.primary.fcv if self.primary else None

    @property
    def why_unsettled(self) -> str | None:
        for name, part in self.parts.items():
            if problem := part.why_unsettled:
                return f"{problem} ({title_of(name)})"
        problems = (member.why_unsettled for member in self.members)
        return next(filter(None, problems), None if self.primary else "there is no primary")

    @property
    def outranking(self) -> list[MemberView]:
        """The members that answer and have a higher priority than the primary. One will soon take over."""
        if not (primary := self.primary):
            return []
        return [m for m in self.members if m.answers and m.conf.priority > primary.conf.priority]

    def is_majority(self, members: Iterable[MemberView]) -> bool:
        return 2 * sum(m.conf.votes for m in members) > sum(m.conf.votes for m in self.members)

    def can_spare(self, member: MemberView) -> bool:
        """Whether the layout, when healthy, has a majority without this member."""
        return self.is_majority(self.others(member))

    @property
    def member_summary(self) -> str:
        return "; ".join(
            f"{m.address} is {m.role} on {m.version}" if m.answers else f"{m.address} does not answer"
            for m in self.members
        )

    def others(self, member: MemberView) -> list[MemberView]:
        return [other for other in self.members if other.address != member.address]
