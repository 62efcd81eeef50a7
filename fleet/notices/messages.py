"""Composes a notice's mail, at the time of sending, from the team's own databases as they are then."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.urls import reverse
from django.utils import timezone

from controlplane import mail
from fleet.models import Affected, Campaign, Notice, NoticeKind, TargetState
from fleet.models.campaigns import OPEN
from fleet.rules.windows import zone_named
from provisioning.domain.text import counted

MOST_LISTED = 50


@dataclass(frozen=True)
class Line:
    """One database in a notice's list."""

    row: Affected
    is_to_change: bool = False
    window: str = ""
    # The first day on which the change can start, in the window's time zone.
    day: date | None = None


# The template's name, the list, and the rest of the context.
Content = tuple[str, list[Line], dict[str, Any]]


def notice_mail(
    notice: Notice, owners: list[str], affected: Sequence[Affected], add_on: str | None
) -> EmailMessage:
    """Returns the notice as a message to `owners`. No customer's text goes into the subject."""
    content = _before if notice.kind == NoticeKind.BEFORE else _after
    template, lines, context = content(notice.campaign, affected)
    context |= {
        "notice": notice,
        "campaign": notice.campaign,
        "lines": lines[:MOST_LISTED],
        "unlisted": f"{len(lines) - MOST_LISTED:,}" if len(lines) > MOST_LISTED else "",
        "add_on": add_on,
        "databases_url": settings.PUBLIC_URL + reverse("provisioning:databases"),
    }
    email = mail.compose(template, context, owners)
    # The same on every attempt, so that a repeat after a crash is known for one.
    email.extra_headers = mail.automatic_headers(f"{notice.campaign_id}.{notice.pk}")
    return email


def _before(campaign: Campaign, affected: Sequence[Affected]) -> Content:
    to_change = [row for row in affected if _is_to_change(row)]
    others = [Line(row) for row in affected if not _is_to_change(row)]
    if not to_change:  # An emergency's changes can outrun its mail.
        return "notice_late", others, {}
    now = timezone.now()
    earliest = max(now, campaign.created_at + campaign.notice_period)
    if not campaign.emergency and any(row.database.created_at <= campaign.created_at for row in to_change):
        earliest = now + campaign.notice_period
    windows = [campaign.window_for(row.target.deployment) for row in to_change]
    # Even with no wait of its own, it may stand behind a canary and other waves.
    first = min(window.earliest_start(earliest) if window else earliest for window in windows)
    context = {"databases": counted(len(to_change), "database"), "not_before": first if first > now else None}
    return "notice_before", [_planned(campaign, row, earliest) for row in to_change] + others, context


def _is_to_change(row: Affected) -> bool:
    return row.target.state in OPEN and not row.database.deleted_at


def _planned(campaign: Campaign, row: Affected, earliest: datetime) -> Line:
    if not (window := campaign.window_for(row.target.deployment)):
        return Line(row, is_to_change=True)
    day = window.earliest_start(earliest).astimezone(zone_named(window.time_zone)).date()
    return Line(row, is_to_change=True, window=str(window), day=day)


def _after(campaign: Campaign, affected: Sequence[Affected]) -> Content:
    live = [row for row in affected if not row.database.deleted_at]
    changed = sum(row.target.deployment.version == campaign.version for row in live)
    failures_first = sorted(affected, key=lambda row: row.target.state == TargetState.SUCCEEDED)
    context = {
        "is_complete": 0 < changed == len(live)
        and all(row.target.state != TargetState.FAILED for row in live),
        "databases": counted(changed, "database"),
        "changed": changed,
        "total": len(affected),
    }
    return "notice_after", [Line(row) for row in failures_first], context
