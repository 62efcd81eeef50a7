"""The page that an alert is about, and the page on which someone acts on it.

The paths are written out, since `reverse` would have the worker import every view.
"""

from dataclasses import dataclass

from django.conf import settings

from alerts.models import Alert
from alerts.rules.advice import ANY, MANAGED, UNSHARDED, Hosting
from alerts.rules.catalogue import Kind
from provisioning.domain.route import can_go_back
from provisioning.domain.versions import Series
from provisioning.models import Channel, Database, OperationKind, Version


@dataclass(frozen=True)
class Link:
    label: str
    path: str

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}{self.path}"


@dataclass(frozen=True)
class Tab:
    label: str
    path: str
    # The databases that have it.
    hosting: Hosting = ANY


def _chart(label: str, key: str) -> Tab:
    return Tab(f"{label} chart", f"charts/#{key}", ~Hosting.SANDBOX)


OVERVIEW = Tab("Overview", "")
MEMBERS = Tab("Members", "members/", ~Hosting.SANDBOX)
BACKUPS = Tab("Backups", "backups/", MANAGED)
RUNNING_OPERATIONS = Tab("Running operations", "activity/", UNSHARDED)
# An alert links to the first of these that its database has, and otherwise to the Overview.
TABS = {
    Kind.MEMBER_DOWN: [MEMBERS],
    Kind.NO_PRIMARY: [MEMBERS],
    Kind.MEMBER_TOO_STALE: [MEMBERS],
    Kind.MEMBER_CRASHED: [Tab("Logs", "logs/", MANAGED)],
    Kind.REPLICATION_LAG: [_chart("Replication lag", "lag")],
    Kind.OPLOG_WINDOW: [_chart("Oplog window", "oplog_window")],
    Kind.DISK_FULL: [_chart("Disk", "disk_used")],
    Kind.QUOTA_FULL: [_chart("Size", "sizes")],
    Kind.CONNECTIONS: [_chart("Connections", "connections")],
    Kind.CPU: [_chart("CPU", "cpu_share")],
    Kind.MEMORY: [_chart("Memory", "resident_memory")],
    Kind.CONNECTION_CHURN: [RUNNING_OPERATIONS, _chart("New connections", "connections_created")],
    Kind.QUEUED_OPERATIONS: [RUNNING_OPERATIONS, _chart("Queued operations", "queued_operations")],
    Kind.INDEX_SIZE: [Tab("Indexes", "indexes/", UNSHARDED), _chart("Size", "sizes")],
    Kind.QUERY_TARGETING: [Tab("Slow operations", "slow/", UNSHARDED), _chart("Targeting", "targeting")],
    Kind.MONITORING_BLIND: [Tab("Charts", "charts/", ~Hosting.SANDBOX)],
    Kind.BACKUP_OVERDUE: [BACKUPS],
    Kind.OPLOG_HOLE: [BACKUPS],
    Kind.VERSION_WITHDRAWN: [Tab("Admin", "admin/", MANAGED)],
}


def subject_of(alert: Alert) -> Link | None:
    """Links to what an alert is about, on a page that everyone who sees the alert may open.

    It reads only the alert, its database and its deployment, so a list needs no further query.
    """
    if alert.operation_id:
        return Link("Operation", f"/operations/{alert.operation_id}/")
    if alert.database is None:
        return _outside_databases(alert)
    if alert.database.deleted_at:
        return None
    tab = next((tab for tab in TABS.get(Kind(alert.kind), []) if alert.hosting in tab.hosting), OVERVIEW)
    return Link(tab.label, f"/databases/{alert.database_id}/{tab.path}")


def _outside_databases(alert: Alert) -> Link:
    # A resolved alert can outlast its host or its version, whose own page is then gone.
    if not alert.is_open and alert.kind in (Kind.HOST_SILENT, Kind.CERTIFICATE_EXPIRING):
        return Link("Hosts", "/hosts/")
    if not alert.is_open and alert.kind == Kind.PATCH_AVAILABLE:
        return Link("Versions", "/versions/")
    return {
        Kind.CHANNEL_FAILING: Link("Notification channels", "/alerts/settings/"),
        Kind.HOST_SILENT: Link("Host", f"/hosts/{alert.subject}/"),
        Kind.CERTIFICATE_EXPIRING: Link("Host's certificate", f"/hosts/{alert.subject}/certificate/"),
        Kind.ARCHIVE_FAILING: Link("Control plane's host", f"/hosts/{settings.HOST_ID}/"),
        Kind.CAMPAIGN_HALTED: Link("Campaign", f"/campaigns/{alert.subject}/"),
        Kind.HEROKU_BEHIND: Link("Heroku add-ons", "/heroku/"),
        Kind.PATCH_AVAILABLE: Link(f"MongoDB {alert.subject}", f"/versions/{alert.subject}/"),
    }[Kind(alert.kind)]


def way_back(database: Database) -> Link | None:
    """Links to the preview of a change to the previous version, unless it would be refused."""
    deployment = database.deployment
    previous = deployment.previous_version
    if database.deleted_at or not can_go_back(deployment.version, deployment.fcv, previous):
        return None
    changes = deployment.operations.unfinished().filter(kind=OperationKind.CHANGE_VERSION)
    if changes.exists() or Version.objects.filter(version=previous, channel=Channel.WITHDRAWN).exists():
        return None
    path = f"/databases/{database.pk}/admin/change-version/?version={previous}&back=1"
    return Link(f"Go back to {previous}", path)


def action_of(alert: Alert) -> Link | None:
    if not alert.is_open:
        return None
    if alert.kind == Kind.PATCH_AVAILABLE:
        return Link("Preview the campaign", f"/campaigns/new/?patch={Series.of(alert.subject)}")
    if alert.kind in (Kind.VERSION_REGRESSED, Kind.VERSION_CRASHED) and alert.database:
        return way_back(alert.database)
    return None
