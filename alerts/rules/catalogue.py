"""The rules, their defaults, and what to do when each fires."""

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
    advice: str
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
        "Check the member's host, its network and its log. Changeover restarts a managed member that has "
        "crashed, but leaves one that hangs for you to look at.",
        Tuning(8, 45, Severity.CRITICAL),
    ),
    Rule(
        Kind.NO_PRIMARY,
        "No primary",
        "A replica set has no primary, or its primary has lost the majority.",
        "Writes fail until a primary is elected. Bring back enough voting members to make a majority, "
        "with at least one whose priority is above 0.",
        Tuning(5, 45, Severity.CRITICAL),
    ),
    Rule(
        Kind.REPLICATION_LAG,
        "Replication lag",
        "How far a secondary is behind the primary, beyond its configured delay.",
        "Look for a burst of writes, a slow disk or a slow network on that member, and spread bulk writes "
        "out. A member that falls behind the oplog window has to be copied afresh.",
        Tuning(MINUTE, 2 * MINUTE, warning=60, critical=600),
        unit="seconds",
    ),
    Rule(
        Kind.OPLOG_WINDOW,
        "Short oplog window",
        "How much history a full oplog holds.",
        "A member that is away for longer than the window cannot catch up. Find what writes so much, "
        "or enlarge the oplog on the Members tab.",
        Tuning(5 * MINUTE, 10 * MINUTE, warning=24, critical=1),
        unit="hours",
        lower_is_worse=True,
    ),
    Rule(
        Kind.DISK_FULL,
        "Disk nearly full",
        "The used share of the fullest disk under a member.",
        "MongoDB stops when its disk is full. Free space on the host, or drop data that you do not need.",
        Tuning(MINUTE, 5 * MINUTE, warning=85, critical=95),
        unit="%",
        ceiling=100,
    ),
    Rule(
        Kind.QUOTA_FULL,
        "Quota nearly full",
        "Data and indexes, as a share of the storage that the plan includes.",
        "Drop collections or indexes that you do not need, or move to a plan with more storage.",
        Tuning(MINUTE, 5 * MINUTE, warning=80, critical=95),
        unit="%",
    ),
    Rule(
        Kind.CONNECTIONS,
        "Many connections",
        "A member's open connections, as a share of its limit.",
        "New connections are refused at the limit. Share one client per process, and lower maxPoolSize.",
        Tuning(MINUTE, 2 * MINUTE, warning=80, critical=95),
        unit="%",
        ceiling=100,
    ),
    Rule(
        Kind.CONNECTION_CHURN,
        "Connection churn",
        "An application opens a new connection for each job.",
        "Each new connection costs a login. Make one client when the process starts, and share it between "
        "jobs. The Activity tab names the application.",
        Tuning(0, 5 * MINUTE, Severity.WARNING),
    ),
    Rule(
        Kind.CPU,
        "High CPU",
        "A member's share of the cores that it may use.",
        "Look for queries that scan whole collections or sort in memory, and index them.",
        Tuning(10 * MINUTE, 5 * MINUTE, warning=85),
        unit="%",
        ceiling=100,
    ),
    Rule(
        Kind.MEMORY,
        "Memory near its limit",
        "A member's memory, as a share of its limit, which is twice the plan's memory.",
        "From 75% on, its longest queries are ended. Run fewer large sorts and aggregations at once, drop "
        "collections and indexes that you do not need, or change to a plan with more memory.",
        Tuning(MINUTE, 5 * MINUTE, warning=60, critical=75),
        unit="%",
    ),
    Rule(
        Kind.COLLECTIONS,
        "Too many collections and indexes",
        "A member's collections and indexes, as a share of what its memory and open files allow.",
        "At 100%, new ones are refused. Drop some, or change to a plan with more memory.",
        Tuning(0, 5 * MINUTE, warning=80, critical=100),
        unit="%",
    ),
    Rule(
        Kind.MEMBER_CRASHED,
        "Member killed or crashing",
        "The kernel ended a member for lack of memory in the last 10 minutes, or a member keeps crashing.",
        "It is started again by itself, after a kill with more memory. If it was killed, run fewer large "
        "queries at once, or change to a larger plan. Otherwise, its last fatal log line gives the cause.",
        Tuning(0, MINUTE, Severity.CRITICAL),
    ),
    Rule(
        Kind.LIMIT_REACHED,
        "Stopped at a limit",
        "Queries or connections were ended in the last 10 minutes, or a sandbox is at one of its limits.",
        "The server and its other users are well. The Overview tab names the limit and the way out.",
        Tuning(0, MINUTE, Severity.WARNING),
    ),
    Rule(
        Kind.INDEX_SIZE,
        "Indexes larger than memory",
        "All indexes, as a share of the plan's memory (of the cache, where there is no plan).",
        "Queries slow down when indexes are read from disk. Drop unused indexes, or add memory.",
        Tuning(10 * MINUTE, 10 * MINUTE, warning=100),
        unit="%",
    ),
    Rule(
        Kind.QUERY_TARGETING,
        "Poor query targeting",
        "Documents or index keys that a member scans for each document that it returns.",
        "A frequent query has no fitting index. The Slow operations tab finds it, and offers one.",
        Tuning(5 * MINUTE, 10 * MINUTE, warning=1000),
        unit="scanned per returned",
    ),
    Rule(
        Kind.QUEUED_OPERATIONS,
        "Queued operations",
        "Reads and writes that wait their turn on a member.",
        "Look on the Activity tab for a long operation that holds the others up, and check the disk.",
        Tuning(MINUTE, 2 * MINUTE, warning=50, critical=500),
        unit="operations",
    ),
    Rule(
        Kind.OPERATION_FAILED,
        "Operation failed",
        "An operation, such as a version change, failed. A refusal that touched nothing does not count.",
        "Read the operation's timeline to see where it stopped, check the members, and try again.",
        Tuning(0, 6 * HOUR, Severity.CRITICAL),
    ),
    Rule(
        Kind.OPERATION_ROLLED_BACK,
        "Operation rolled back",
        "An operation could not finish, and was undone.",
        "The database is as it was before. Read the operation's timeline, mend the cause, and try again.",
        Tuning(0, 6 * HOUR, Severity.WARNING),
    ),
    Rule(
        Kind.OPERATION_STUCK,
        "Operation stuck",
        "How long an operation has made no progress. Paused or waiting its turn does not count.",
        "Backups and other operations on the database wait behind it. Its page says what it waits for. "
        "If that explains nothing, an operator should check the operations worker and its log.",
        # The hold outlasts a start of the control plane, before which nothing could make progress.
        Tuning(2 * MINUTE, 0, critical=60),
        unit="minutes",
    ),
    Rule(
        Kind.MEMBER_TOO_STALE,
        "Member fell off the oplog",
        "A member is so far behind that no other still has the writes that it lacks.",
        "It cannot catch up by itself. Resync it on the Members tab, and consider a larger oplog.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.BACKUP_OVERDUE,
        "Backup overdue",
        "A scheduled backup is due, and none has succeeded.",
        "Look on the Backups tab for one that failed, or that waits behind a paused operation.",
        Tuning(HOUR, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.OPLOG_HOLE,
        "Hole in the restore window",
        "Part of the oplog was lost before it was captured, or the capture has stalled.",
        "Times in a hole cannot be restored; a new backup, which starts by itself, ends it. Enlarge the "
        "oplog on the Members tab. If the capture has stalled, an operator should check the backup store.",
        Tuning(0, 0, Severity.WARNING),
    ),
    Rule(
        Kind.VERSION_WITHDRAWN,
        "Version withdrawn",
        "The database runs a version that the operators have withdrawn.",
        "Change to a stable version.",
        Tuning(0, 0, Severity.WARNING),
    ),
    Rule(
        Kind.VERSION_REGRESSED,
        "Worse after a version change",
        "Errors or latency rose after a version change, or a member crashed and the change is taken back.",
        "Read the comparison on the operation's page. If the new version is the cause and the database still "
        "runs it, go back.",
        Tuning(0, 0, Severity.WARNING),
    ),
    Rule(
        Kind.VERSION_CRASHED,
        "Crash after a version change",
        "A member crashed soon after a version change, and Changeover could not go back.",
        "Read the member's last fatal log line, and why Changeover did not go back. Remove what triggers the "
        "crash, change to another version, or restore a backup.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.SOURCE_WRITTEN,
        "Migration source still written to",
        "Something wrote to a migration's source after the cutover, in the last hour.",
        "Those writes are not in this database. Find the application that has the old connection string, "
        "give it the new one, and copy over what it wrote.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.MONITORING_BLIND,
        "Monitoring is blind",
        "Samples are late or refused, so other rules can neither fire nor resolve.",
        "The database may be well. An operator should check the sampling worker and, for a watched "
        "deployment, its login and the network on the way to it.",
        Tuning(30, 45, Severity.CRITICAL),
    ),
    Rule(
        Kind.CHANNEL_FAILING,
        "Channel failing",
        "Deliveries on a channel keep failing.",
        "Alerts are not reaching it. Read the answer in the delivery log, mend the cause, and send a test. "
        "This alert stays until a test or another message gets through.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.HOST_SILENT,
        "Host silent",
        "A host's worker has stopped reporting.",
        "Operations on its members wait, and those members are neither sampled nor restarted. Check the "
        "machine, its network and its agent. If it is gone for good, write it off on the Hosts page.",
        Tuning(0, 45, Severity.CRITICAL),
    ),
    Rule(
        Kind.CAMPAIGN_HALTED,
        "Campaign halted",
        "A campaign has stopped itself, because too many of its changes failed.",
        "Read the failures on the campaign's page and mend their cause. Then resume it, or cancel it.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.HEROKU_BEHIND,
        "Heroku is behind",
        "Heroku lacks an add-on's connection string, or bills another plan than the one it is on.",
        "An app with an old connection string may lose its database. The Heroku page names each cause.",
        Tuning(0, 0, Severity.CRITICAL),
    ),
    Rule(
        Kind.CERTIFICATE_EXPIRING,
        "Certificate expiring",
        "How long a host's TLS certificate is still valid.",
        "Once it has expired, nothing can connect to that host's members with TLS. Install a new one on the "
        "host's page. The installation's own renew by themselves, so for one of those read the host's log.",
        Tuning(0, 0, warning=21, critical=7),
        unit="days",
        lower_is_worse=True,
    ),
    Rule(
        Kind.PATCH_AVAILABLE,
        "Patch available",
        "The catalogue has a newer stable release of a series that deployments run.",
        "Read its release notes, preview the campaign, and start it. Databases with automatic patches on get "
        "it without one.",
        Tuning(0, 0, Severity.WARNING),
    ),
    Rule(
        Kind.ARCHIVE_FAILING,
        "Control plane not backed up",
        "The control plane's archive cannot be written to the backup store.",
        "If this machine is lost, so are the databases, users and passwords that were made since the last "
        "archive. Run `changeover doctor`, which checks the store.",
        Tuning(60, 0, Severity.CRITICAL),
    ),
)
RULES = {rule.kind: rule for rule in _RULES}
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
