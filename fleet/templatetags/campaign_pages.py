"""Tags and filters for the campaigns' pages and the Admin page's maintenance card."""

from typing import Any

from django import template
from django.conf import settings
from django.utils import timezone
from django.utils.html import format_html

from controlplane.mail import has_mail_server
from controlplane.times.zones import zone_names
from fleet import maintenance
from fleet.models import Campaign, Maintenance, TargetState
from fleet.models.campaigns import LEFT_BEHIND, OPEN
from fleet.views.windows import MaintenanceForm
from provisioning.models import Database

register = template.Library()

TONES = {
    **dict.fromkeys(["succeeded", "sent", "ready"], "good"),
    **dict.fromkeys(["running", "queued", "pending"], "busy"),
    **dict.fromkeys(["paused", "blocked", "retrying"], "warning"),
    **dict.fromkeys(["failed", "halted", "would_fail"], "bad"),
}


@register.filter
def state_badge(state: str) -> str:
    label = state.replace("_", " ").capitalize()
    return format_html('<span class="badge {}">{}</span>', TONES.get(state, "neutral"), label)


@register.filter
def campaign_badge(campaign: Campaign) -> str:
    return state_badge("halted" if campaign.halted else campaign.state)


@register.inclusion_tag("fleet/campaigns/bar.html")
def progress_bar(counts: dict[str, int]) -> dict[str, Any]:
    total = sum(counts.values())
    return {
        "total": total,
        "tone": "warning" if any(counts.get(state) for state in LEFT_BEHIND) else "good",
        "ended": total - sum(counts.get(state, 0) for state in OPEN),
        "counts": [(state, counts[state]) for state in TargetState.values if counts.get(state)],
    }


@register.simple_tag
def maintenance_of(database: Database) -> dict[str, Any]:
    planned = maintenance.planned(database)
    upcoming = {"planned": planned, "not_before": planned and maintenance.not_before(planned)}
    if database.is_sandbox:
        return upcoming
    preferences = Maintenance.of(database.deployment)
    patches = database.deployment.campaign_targets.filter(campaign__is_automatic=True)
    last = patches.select_related("campaign").order_by("pk").last() if preferences.auto_patch else None
    is_behind = last and last.from_version == database.deployment.version
    return upcoming | {
        "preferences": preferences,
        "opening": preferences.window and preferences.window.next_opening(timezone.now()),
        "missed": last if is_behind and last and last.state in LEFT_BEHIND else None,
        "form": MaintenanceForm.showing(preferences),
        "zones": zone_names(),
        "notice_hours": settings.PATCH_NOTICE_HOURS,
        "has_mail_server": has_mail_server(),
    }
