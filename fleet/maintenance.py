"""A database's maintenance window and automatic patches."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict
from fleet.campaigns import transitions, triggers
from fleet.models import Campaign, Maintenance, Target, TargetState
from fleet.rules.windows import Window
from provisioning.models import Database
from provisioning.runtime import readiness


def of(database: Database) -> Maintenance:
    if database.is_sandbox:
        cause = "A sandbox shares its server, so the operators choose when it changes."
        raise Conflict(
            "shared_deployment", f"{cause} Clone it to a dedicated plan to have a maintenance window."
        )
    readiness.require_managed(database.deployment, "Changeover never changes it")
    return Maintenance.of(database.deployment)


@transaction.atomic
def set_window(user: User, database: Database, window: Window | None) -> None:
    if _store(database, vars(window) if window else {"day": "", "start": None, "end": None, "time_zone": ""}):
        message = (
            f"Set the maintenance window of {database} to {window}."
            if window
            else f"Removed the maintenance window of {database}."
        )
        record_event(database, "maintenance.window_changed", message, user)


@transaction.atomic
def set_auto_patch(user: User, database: Database, enabled: bool) -> None:
    if _store(database, {"auto_patch": enabled}):
        message = f"Turned {'on' if enabled else 'off'} automatic patch versions for {database}."
        record_event(database, "maintenance.auto_patch_changed", message, user)


def planned(database: Database) -> Target | None:
    """Returns the next change that a campaign has planned for the database."""
    waiting = database.deployment.campaign_targets.filter(state=TargetState.WAITING)
    to_come = waiting.filter(campaign__finished_at=None).select_related("campaign")
    return to_come.order_by("-campaign__emergency", "pk").first()


def not_before(target: Target) -> datetime | None:
    """Returns a target's earliest start, or None while notices are being sent or if it could start now."""
    campaign, now = target.campaign, timezone.now()
    if not campaign.starts_at:
        return None
    earliest = max(campaign.starts_at, now)
    if window := campaign.window_for(target.deployment):
        earliest = window.earliest_start(earliest)
    return earliest if earliest > now else None


def _store(database: Database, fields: dict[str, object]) -> bool:
    """Saves maintenance settings and wakes the campaigns that wait. Returns whether anything changed."""
    of(database)
    # A tick that has read the old window must not put the change off after this has brought it forward.
    transitions.lock_campaigns()
    row, _ = Maintenance.objects.get_or_create(deployment_id=database.deployment_id)
    database.deployment.maintenance = row
    if all(getattr(row, name) == value for name, value in fields.items()):
        return False
    vars(row).update(fields)
    row.save(update_fields=list(fields))
    waiting = database.deployment.campaign_targets.filter(state=TargetState.WAITING)
    if waiting.update(due_at=timezone.now()):
        Campaign.objects.filter(pk__in=waiting.values("campaign")).update(due_at=timezone.now())
        triggers.wake_campaigns()
    return True
