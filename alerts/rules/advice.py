"""What to do about each kind of alert. A reader gets only the steps that they can take."""

from dataclasses import dataclass
from enum import Flag, auto

from alerts.rules.audiences import Audience
from alerts.rules.catalogue import Kind


class Hosting(Flag):
    """How an alert's database is run, which decides the tabs that it has and what can be changed."""

    # A standalone or a replica set, on servers of its own.
    DEDICATED = auto()
    CLUSTER = auto()
    SANDBOX = auto()
    # Changeover only monitors it. Its team runs the servers.
    WATCHED = auto()
    # The alert is about a host, a campaign or a notification channel.
    NO_DATABASE = auto()


ANY = ~Hosting(0)
OWN_SERVERS = Hosting.DEDICATED | Hosting.CLUSTER
MANAGED = OWN_SERVERS | Hosting.SANDBOX
# These have the Indexes, Slow operations and Running operations tabs.
UNSHARDED = Hosting.DEDICATED | Hosting.SANDBOX


@dataclass(frozen=True)
class Tip:
    text: str
    hosting: Hosting = ANY
    audience: Audience = Audience.EVERYONE


def for_team(text: str, hosting: Hosting = ANY) -> Tip:
    return Tip(text, hosting, Audience.TEAM)


def for_operators(text: str, hosting: Hosting = ANY) -> Tip:
    return Tip(text, hosting, Audience.OPERATORS)


_MORE_MEMORY = Tip("Or change to a plan with more memory.", OWN_SERVERS)
_LARGER_OPLOG = (
    Tip("Enlarge the oplog on the Members page.", OWN_SERVERS),
    Tip("Enlarge the oplog with replSetResizeOplog.", Hosting.WATCHED),
)

TIPS: dict[Kind, tuple[Tip, ...]] = {
    Kind.MEMBER_DOWN: (
        Tip("Read the member's last lines on the Logs page.", OWN_SERVERS),
        Tip("Changeover restarts a member that has crashed, but not one that hangs.", OWN_SERVERS),
        for_team("If it stays down, ask an operator to check its host.", OWN_SERVERS),
        for_operators("If it stays down, check its host, the network and its process.", OWN_SERVERS),
        Tip("Check the member's machine, its network and its mongod log.", Hosting.WATCHED),
        for_team(
            "Have your application retry: a server that has crashed is restarted automatically. "
            "If it stays down, tell an operator.",
            Hosting.SANDBOX,
        ),
        for_operators("Follow the alert on the shared deployment that holds this sandbox.", Hosting.SANDBOX),
    ),
    Kind.NO_PRIMARY: (
        Tip(
            "Writes fail until a primary is elected. That takes a majority of the voting members, "
            "including one with a priority above 0."
        ),
        Tip("See on the Members page which members are down."),
        for_team("If they do not restart within a minute, ask an operator to check their hosts.", MANAGED),
        for_operators("Check their hosts, and the network between them.", MANAGED),
        Tip("Start them again, and check the network between them.", Hosting.WATCHED),
    ),
    Kind.REPLICATION_LAG: (
        Tip("Look for a burst of writes, and spread bulk writes out or send them with w: majority."),
        for_team("If only one member lags, ask an operator to check its disk and network.", MANAGED),
        for_operators("If only one member lags, check its disk and network.", MANAGED),
        Tip("If only one member lags, check its disk and network.", Hosting.WATCHED),
        Tip("A member whose lag exceeds the oplog window needs a resync."),
    ),
    Kind.OPLOG_WINDOW: (
        Tip("A member that is down for longer than the oplog window cannot catch up."),
        *_LARGER_OPLOG,
        Tip("Or find out what writes so much."),
    ),
    Kind.DISK_FULL: (
        Tip("MongoDB stops when its disk is full. Drop collections and indexes that are not needed."),
        for_team("Or ask an operator for more disk space.", MANAGED),
        for_operators("Or enlarge the host's disk.", MANAGED),
        Tip("Or enlarge the disk.", Hosting.WATCHED),
    ),
    Kind.QUOTA_FULL: (
        Tip("Over its quota, a sandbox refuses inserts and updates.", Hosting.SANDBOX),
        Tip("Drop collections or indexes that are not needed."),
        Tip("For more room, the Admin page says how to move to a dedicated database.", Hosting.SANDBOX),
        Tip("Or change to a plan with more storage.", OWN_SERVERS),
    ),
    Kind.CONNECTIONS: (
        Tip("New connections are refused at the limit. Share one client per process, and lower maxPoolSize."),
    ),
    Kind.CONNECTION_CHURN: (
        Tip(
            "Each new connection has to authenticate. Create one client when the process starts, "
            "and share it between jobs."
        ),
    ),
    Kind.CPU: (
        Tip("Look for queries that scan whole collections or sort in memory, and index them."),
        Tip("The Slow operations page finds them.", UNSHARDED),
    ),
    Kind.MEMORY: (
        Tip(
            "From 75% of the limit, the longest-running queries are killed. Run fewer large sorts and "
            "aggregations at once, and drop collections and indexes that are not needed."
        ),
        _MORE_MEMORY,
    ),
    Kind.COLLECTIONS: (
        Tip("At 100%, new collections and indexes are refused. Drop those that are not needed."),
        _MORE_MEMORY,
    ),
    Kind.MEMBER_CRASHED: (
        Tip(
            "Changeover restarts the member. After a crash, its last fatal log line gives the cause. "
            "If it ran out of memory, run fewer large queries at once."
        ),
        _MORE_MEMORY,
    ),
    Kind.LIMIT_REACHED: (
        Tip("The server is still up. The Overview page names the limit, and says how to stay below it."),
    ),
    Kind.INDEX_SIZE: (
        Tip("Queries slow down when indexes are read from disk. Drop unused indexes."),
        _MORE_MEMORY,
        Tip("Or give the members a larger cache.", Hosting.WATCHED),
    ),
    Kind.QUERY_TARGETING: (
        Tip("A frequent query has no suitable index."),
        Tip("The Slow operations page finds the query, and suggests an index.", UNSHARDED),
        Tip("Find it among the shards' slow queries on the Logs page, and index it.", Hosting.CLUSTER),
        Tip("Find it among the slow queries in the mongod log, and index it.", Hosting.WATCHED),
    ),
    Kind.QUEUED_OPERATIONS: (
        Tip("Look for a long operation that blocks the others."),
        Tip("You can kill it on the Running operations tab.", UNSHARDED),
        Tip("db.currentOp() lists the running operations.", Hosting.CLUSTER | Hosting.WATCHED),
        for_operators("If there is none, check the host's disk.", MANAGED),
    ),
    Kind.OPERATION_FAILED: (
        Tip("The operation's page says where it stopped, and why."),
        for_team("Fix the cause and try again. If the cause is on the server, tell an operator."),
        for_operators("Check the members, fix the cause, and try again."),
    ),
    Kind.OPERATION_ROLLED_BACK: (
        Tip("The database is as it was before. The operation's page says why it was rolled back."),
        for_team("Fix the cause and try again. If the cause is on the server, tell an operator."),
        for_operators("Fix the cause, and try again."),
    ),
    Kind.OPERATION_STUCK: (
        Tip("Other operations on this database wait behind it. Its page says what it is waiting for."),
        for_team("If that is nothing that you can fix, tell an operator."),
        for_operators("If it gives no reason, run `changeover doctor` and read Changeover's log."),
    ),
    Kind.MEMBER_TOO_STALE: (
        Tip("The member cannot catch up by itself."),
        *_LARGER_OPLOG,
        Tip("Then resync the member."),
    ),
    Kind.BACKUP_OVERDUE: (
        Tip("Look on the Backups page for a backup that failed, or that waits behind a paused operation."),
        for_team("If backups keep failing, tell an operator."),
        for_operators("If backups keep failing, check the backup store and the host's free disk space."),
    ),
    Kind.OPLOG_HOLE: (
        Tip(
            "You cannot restore to a time inside a gap. A new backup starts automatically, and ends the gap."
        ),
        Tip("To prevent another gap, enlarge the oplog on the Members page.", OWN_SERVERS),
        for_team("If the oplog capture has stalled, tell an operator."),
        for_operators("If the oplog capture has stalled, check the backup store."),
    ),
    Kind.VERSION_WITHDRAWN: (
        Tip("Change to a stable version on the Admin page.", OWN_SERVERS),
        Tip("Install a stable version on its members.", Hosting.WATCHED),
        for_operators("One campaign can change all databases that run this version.", OWN_SERVERS),
    ),
    Kind.VERSION_REGRESSED: (
        Tip(
            "Read the comparison on the operation's page. If the new version is the cause and the database "
            "still runs it, go back to the previous version."
        ),
    ),
    Kind.VERSION_CRASHED: (
        Tip(
            "Read the member's last fatal log line, and why Changeover did not go back to the previous "
            "version. Stop whatever triggers the crash, change to another version, or restore a backup."
        ),
    ),
    Kind.SOURCE_WRITTEN: (
        Tip(
            "Those writes are not in this database. Find the application that has the old connection "
            "string, give it the new one, and copy over what it wrote."
        ),
    ),
    Kind.MONITORING_BLIND: (
        Tip("The database may be healthy, but its other alerts cannot fire."),
        Tip("Check that Changeover's user can still log in to it, and reach it.", Hosting.WATCHED),
        for_team("If this lasts, tell an operator."),
        for_operators("Run `changeover doctor`, and look in Changeover's log for the sampling worker."),
    ),
    Kind.CHANNEL_FAILING: (
        Tip(
            "Alerts are not reaching this notification channel. Read its last error, fix the cause, and "
            "send a test. This alert stays open until a message gets through."
        ),
    ),
    Kind.HOST_SILENT: (
        Tip(
            "Members on this host are neither monitored nor restarted, and operations on them wait. Check "
            "the machine, its network and its agent. If it is gone for good, decommission it on its page."
        ),
    ),
    Kind.CAMPAIGN_HALTED: (
        Tip("Read the failures on the campaign's page and fix their cause. Then resume it, or cancel it."),
    ),
    Kind.HEROKU_BEHIND: (
        Tip(
            "An app with an old connection string may be unable to connect. The Heroku page gives the cause "
            "for each add-on."
        ),
    ),
    Kind.CERTIFICATE_EXPIRING: (
        Tip(
            "Once it has expired, nothing can connect to this host's members with TLS. Install a new "
            "certificate. If Changeover's own CA issued it, renewal has failed: the host's log says why."
        ),
    ),
    Kind.PATCH_AVAILABLE: (
        Tip(
            "Read the release notes, preview the campaign, and start it. Databases that have automatic "
            "patches turned on need no campaign."
        ),
    ),
    Kind.ARCHIVE_FAILING: (
        Tip(
            "If this machine is lost now, Changeover forgets the databases, users and passwords that were "
            "created since its last archive. Run `changeover doctor`, which checks the backup store."
        ),
    ),
}


def advice(kind: Kind, hosting: Hosting, side: Audience) -> str:
    return " ".join(tip.text for tip in TIPS[kind] if hosting in tip.hosting and side in tip.audience.sides)
