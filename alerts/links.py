"""The page on which someone acts on an alert.

The paths are written out, since `reverse` would have the worker import every view.
"""

from dataclasses import dataclass

from alerts.models import Alert
from alerts.rules.catalogue import Kind
from provisioning.domain.route import can_go_back
from provisioning.domain.versions import Series
from provisioning.models import Channel, Database, OperationKind, Version


@dataclass(frozen=True)
class Link:
    label: str
    path: str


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
