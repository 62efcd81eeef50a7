"""The rules and their defaults. advice.py says what to do when each fires."""

from dataclasses import dataclass
from enum import StrEnum

MINUTE = 60
HOUR = 3600


class Severity(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"

    def reaches(self, minimum: "Severity") -> bool:
        return self == Severity.CRITICAL or minimum == Severity.WARNING


class Kind(StrEnum):
    MEMBER_DOWN = "member_down"
    NO_PRIMARY = "no_primary"
    REPLICATION_LAG = "replication_lag"
    OPLOG_WINDOW = "oplog_window"
    DISK_FULL = "disk_full"
    QUOTA_FULL = "quota_full"
    CONNECTIONS = "connections"
    CPU = "cpu"
    MEMORY = "memory"
    COLLECTIONS = "collections"
    MEMBER_CRASHED = "member_crashed"
    LIMIT_REACHED = "limit_reached"
    INDEX_SIZE = "index_size"
    QUERY_TARGETING = "query_targeting"
    QUEUED_OPERATIONS = "queued_operations"
    OPERATION_FAILED = "operation_failed"
    OPERATION_ROLLED_BACK = "operation_rolled_back"
    OPERATION_STUCK = "operation_stuck"
    MEMBER_TOO_STALE = "member_too_stale"
    BACKUP_OVERDUE = "backup_overdue"
    OPLOG_HOLE = "oplog_hole"
    VERSION_WITHDRAWN = "version_withdrawn"
    VERSION_REGRESSED = "version_regressed"
    VERSION_CRASHED = "version_crashed"
    SOURCE_WRITTEN = "source_written"
    MONITORING_BLIND = "monitoring_blind"
    CONNECTION_CHURN = "connection_churn"
    CHANNEL_FAILING = "channel_failing"
    HOST_SILENT = "host_silent"
    CAMPAIGN_HALTED = "campaign_halted"
    HEROKU_BEHIND = "heroku_behind"
    CERTIFICATE_EXPIRING = "certificate_expiring"
    PATCH_AVAILABLE = "patch_available"
    ARCHIVE_FAILING = "archive_failing"


# These report something that happened. The others report a condition, which is measured again and again.
OPERATION_KINDS = (Kind.OPERATION_FAILED, Kind.OPERATION_ROLLED_BACK)


@dataclass(frozen=True)
class Tuning:
    """A rule's settings: thresholds if it measures, or a severity if it answers yes or no."""

    hold_seconds: int
    clear_seconds: int
    severity: Severity | None = None
    warning: float | None = None
    critical: float | None = None
    enabled: bool = True

    @property
    def thresholds(self) -> dict[Severity, float]:
        """The threshold of each severity, the most severe first. A yes is the value 1."""
        if not self.enabled:
            return {}
        if self.severity:
            return {self.severity: 1}
        given = {Severity.CRITICAL: self.critical, Severity.WARNING: self.warning}
        return {severity: limit for severity, limit in given.items() if limit is not None}


@dataclass(frozen=True)
class Rule:
    kind: Kind
    title: str
    description: str
    defaults: Tuning
    unit: str = ""
    lower_is_worse: bool = False
    # The highest value that a measurement can have, and so the highest threshold that makes sense.
    ceiling: float = 1e9

    @property
    def measures(self) -> bool:
        return self.defaults.severity is None

    @property
    def has_hold(self) -> bool:
        return self.kind not in OPERATION_KINDS

    def crosses(self, value: float, threshold: float) -> bool:
        return value <= threshold if self.lower_is_worse else value >= threshold

    def quantity(self, value: float) -> str:
        number = f"{value:,.2f}".rstrip("0").rstrip(".")
        unit = self.unit.removesuffix("s") if number == "1" else self.unit
        return f"{number}%" if unit == "%" else f"{number} {unit}"


_RULES = (
    Rule(
        Kind.MEMBER_DOWN,
        "Member down",
        "A member does not answer, is cut off from the primary, or is stuck starting or recovering.",
        Tuning(8, 45, Severity.CRITICAL),
    ),
    Rule(
        Kind.NO_PRIMARY,
        "No primary",
        "A replica set has no primary, or its primary has lost the majority.",
        Tuning(5, 45, Severity.CRITICAL),
    ),
    Rule(
        Kind.REPLICATION_LAG,
        "Replication lag",
        "How far a secondary is behind the primary, beyond its configured delay.",
        Tuning(MINUTE, 2 * MINUTE, warning=60, critical=600),
        unit="seconds",
    ),
    Rule(
        Kind.OPLOG_WINDOW,
        "Short oplog window",
        "How many hours of writes the oplog holds, once it is full.",
        Tuning(5 * MINUTE, 10 * MINUTE, warning=24, critical=1),
        unit="hours",
        lower_is_worse=True,
    ),
    Rule(
        Kind.DISK_FULL,
        "Disk nearly full",
        "How full the fullest of the members' disks is.",
        Tuning(MINUTE, 5 * MINUTE, warning=85, critical=95),
        unit="%",
        ceiling=100,
    ),
    Rule(
        Kind.QUOTA_FULL,
        "Quota nearly full",
        "Data and indexes, as a share of the storage that the plan includes.",
        Tuning(MINUTE, 5 * MINUTE, warning=80, critical=95),
        unit="%",
    ),
    Rule(
        Kind.CONNECTIONS,
        "Many connections",
        "A member's open connections, as a share of its limit.",
        Tuning(MINUTE, 2 * MINUTE, warning=80, critical=95),
        unit="%",
        ceiling=100,
    ),
    Rule(
        Kind.CONNECTION_CHURN,
        "Connection churn",
        "An application opens a new connection for each job.",
        Tuning(0, 5 * MINUTE, Severity.WARNING),
    ),
    Rule(
        Kind.CPU,
        "High CPU",
        "A member's CPU use, as a share of the cores that it may use.",
        Tuning(10 * MINUTE, 5 * MINUTE, warning=85),
        unit="%",
        ceiling=100,
    ),
    Rule(
        Kind.MEMORY,
        "Memory near its limit",
        "A member's memory, as a share of its limit, which is twice the plan's memory.",
        Tuning(MINUTE, 5 * MINUTE, warning=60, critical=75),
        unit="%",
    ),
    Rule(
        Kind.COLLECTIONS,
        "Too many collections and indexes",
        "A member's collections and indexes, as a share of what its memory and open files allow.",
        Tuning(0, 5 * MINUTE, warning=80, critical=100),
        unit="%",
    ),
    Rule(
        Kind.MEMBER_CRASHED,
        "Member killed or crashing",
        "A member ran out of memory and was killed in the last 10 minutes, or a member keeps crashing.",
        Tuning(0, MINUTE, Severity.CRITICAL),
    ),
    Rule(
        Kind.LIMIT_REACHED,
        "Limit reached",
        "Changeover killed queries or closed connections in the last 10 minutes, or a sandbox is at a limit.",
        Tuning(0, MINUTE, Severity.WARNING),
    ),
    Rule(
        Kind.INDEX_SIZE,
        "Indexes larger than memory",
        "The size of all indexes, as a share of the plan's memory, or of the cache if there is no plan.",
        Tuning(10 * MINUTE, 10 * MINUTE, warning=100),
        unit="%",
    ),
    Rule(
        Kind.QUERY_TARGETING,
        "Poor query targeting",
        "Documents or index keys that a member scans for each document that it returns.",
        Tuning(5 * MINUTE, 10 * MINUTE, warning=1000),
        unit="scanned per returned",
    ),
    Rule(
        Kind.QUEUED_OPERATIONS,
        "Queued operations",
        "Reads and writes that are queued on a member.",
        Tuning(MINUTE, 2 * MINUTE, warning=50, critical=500),
        unit="operations",
    ),
    Rule(
        Kind.OPERATION_FAILED,
        "Operation failed",
        "An operation, such as a version change, failed. A request that was refused does not count.",
        Tuning(0, 6 * HOUR, Severity.CRITICAL),
    ),
    Rule(
        Kind.OPERATION_ROLLED_BACK,
        "Operation rolled back",
        "An operation could not finish, and was undone.",
        Tuning(0, 6 * HOUR, Severity.WARNING),
    ),
    Rule(
        Kind.OPERATION_STUCK,
        "Operation stuck",
        "How long an operation has made no progress. Time spent paused or behind another does not count.",
        # The hold outlasts a start of the control plane, before which nothing could make progress.
        Tuning(2 * MINUTE, 0, critical=60),
        unit="minutes",
    ),
    Rule(
        Kind.MEMBER_TOO_STALE,
        "Member fell off the oplog",
        "A member is so far behind that no other member's oplog has the writes that it lacks.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.BACKUP_OVERDUE,
        "Backup overdue",
        "A scheduled backup is due, and none has succeeded.",
        Tuning(HOUR, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.OPLOG_HOLE,
        "Gap in the restorable period",
        "Part of the oplog was overwritten before it was backed up, or the oplog capture has stalled.",
        Tuning(0, 0, Severity.WARNING),
    ),
    Rule(
        Kind.VERSION_WITHDRAWN,
        "Version withdrawn",
        "The database runs a version that the operators have withdrawn.",
        Tuning(0, 0, Severity.WARNING),
    ),
    Rule(
        Kind.VERSION_REGRESSED,
        "Worse after a version change",
        "Errors or latency rose after a version change, or a member crashed and the change is being "
        "reverted.",
        Tuning(0, 0, Severity.WARNING),
    ),
    Rule(
        Kind.VERSION_CRASHED,
        "Crash after a version change",
        "A member crashed soon after a version change, and Changeover could not revert the change.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.SOURCE_WRITTEN,
        "Migration source still written to",
        "Something wrote to a migration's source after the cutover, in the last hour.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.MONITORING_BLIND,
        "No monitoring data",
        "Changeover has no recent metrics from a member, so other alerts can neither fire nor resolve.",
        Tuning(30, 45, Severity.CRITICAL),
    ),
    Rule(
        Kind.CHANNEL_FAILING,
        "Notification channel failing",
        "Deliveries to a notification channel keep failing.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.HOST_SILENT,
        "Host unreachable",
        "A host's agent has stopped reporting.",
        Tuning(0, 45, Severity.CRITICAL),
    ),
    Rule(
        Kind.CAMPAIGN_HALTED,
        "Campaign halted",
        "A campaign has stopped itself, because too many of its changes failed.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.HEROKU_BEHIND,
        "Heroku add-on out of date",
        "Heroku lacks an add-on's connection string, or bills a plan that the database is not on.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.CERTIFICATE_EXPIRING,
        "Certificate expiring",
        "How long a host's TLS certificate is still valid.",
        Tuning(0, 0, warning=21, critical=7),
        unit="days",
        lower_is_worse=True,
    ),
    Rule(
        Kind.PATCH_AVAILABLE,
        "Patch available",
        "The catalogue has a newer stable release of a series that deployments run.",
        Tuning(0, 0, Severity.WARNING),
    ),
    Rule(
        Kind.ARCHIVE_FAILING,
        "Control plane not backed up",
        "The control plane's archive cannot be written to the backup store.",
        Tuning(60, 0, Severity.CRITICAL),
    ),
)
RULES = {rule.kind: rule for rule in _RULES}
# The subject of these is a member's address.
MEMBER_KINDS = (
    Kind.MEMBER_DOWN,
    Kind.REPLICATION_LAG,
    Kind.CONNECTIONS,
    Kind.CPU,
    Kind.QUERY_TARGETING,
    Kind.QUEUED_OPERATIONS,
)
FLEET_KINDS = (
    Kind.HOST_SILENT,
    Kind.CAMPAIGN_HALTED,
    Kind.HEROKU_BEHIND,
    Kind.CERTIFICATE_EXPIRING,
    Kind.PATCH_AVAILABLE,
    Kind.ARCHIVE_FAILING,
)
DATABASE_RULES: dict[Kind, Rule] = {
    kind: rule for kind, rule in RULES.items() if kind not in (Kind.CHANNEL_FAILING, *FLEET_KINDS)
}
# Any other rule would tell a sandbox of its neighbours, or of what only operators can change.
SANDBOX_KINDS = (
    Kind.MEMBER_DOWN,
    Kind.QUOTA_FULL,
    Kind.LIMIT_REACHED,
    Kind.CONNECTION_CHURN,
    *OPERATION_KINDS,
    Kind.OPERATION_STUCK,
)
