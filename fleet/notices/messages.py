"""What a notice says. It is worded as it is sent, from the team's own databases as they are then."""

from collections.abc import Sequence
from datetime import datetime

from django.conf import settings
from django.urls import reverse

from fleet.models import Affected, Campaign, Notice, NoticeKind, TargetState
from fleet.models.campaigns import OPEN
from fleet.rules.windows import zone_named
from provisioning.domain.text import counted
from provisioning.models import Topology

MOST_LISTED = 50
RETRY = "The operators may try again."
# Without the reasons, which on a shared deployment can name a neighbour.
OUTCOMES: dict[str, str] = {
    TargetState.FAILED: f"the change did not succeed, and it runs {{}}. {RETRY}",
    TargetState.BLOCKED: f"it was not changed, and runs {{}}. {RETRY}",
    TargetState.SKIPPED: "it no longer needed the change, and runs {}.",
    TargetState.CANCELLED: "the change was called off, and it runs {}.",
    TargetState.SUCCEEDED: "it now runs {}.",
}


def worded(
    notice: Notice, affected: Sequence[Affected], now: datetime, add_on: str | None = None
) -> tuple[str, str]:
    """The subject and the body. No customer's text goes into the subject."""
    campaign = notice.campaign
    if notice.kind == NoticeKind.BEFORE:
        to_change = [row for row in affected if _is_to_change(row)]
        subject, opening, lines = _before(campaign, to_change, now) if to_change else _too_late(campaign)
        lines += [f"{row.database}: {_aside(row)}" for row in affected if not _is_to_change(row)]
    else:
        subject, opening, lines = _after(campaign, affected)
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"and {len(lines) - MOST_LISTED:,} more"]
    paragraphs = [
        opening,
        campaign.message,
        "\n".join(f"- {line}" for line in lines),
        *_closing(notice, add_on),
    ]
    return subject, "\n\n".join(filter(None, paragraphs)) + "\n"


def _closing(notice: Notice, add_on: str | None) -> list[str]:
    if add_on:  # They have no login here.
        return [
            "To see the database, open the add-on from its app's page at Heroku.",
            f"You get this as an owner of the Heroku app that has the add-on {add_on}.",
        ]
    return [
        f"Your databases: {settings.PUBLIC_URL}{reverse('provisioning:databases')}",
        f"You get this as an owner of {notice.team} on Changeover.",
    ]


def _before(campaign: Campaign, affected: Sequence[Affected], now: datetime) -> tuple[str, str, list[str]]:
    databases = counted(len(affected), "database")
    earliest = max(now, campaign.created_at + campaign.notice_period)
    if not campaign.emergency and any(row.database.created_at <= campaign.created_at for row in affected):
        earliest = now + campaign.notice_period
    windows = [campaign.window_for(row.target.deployment) for row in affected]
    first = min(window.earliest_start(earliest) if window else earliest for window in windows)
    # Even with no wait of its own, it may stand behind a canary and other waves.
    when = f"not before {first:%A %Y-%m-%d %H:%M} UTC" if first > now else "at any time from now"
    opening = [f"MongoDB will be changed to {campaign.version} on {databases} of yours, {when}."]
    if campaign.emergency:
        opening.append("This is an emergency, so maintenance windows do not apply.")
    if campaign.is_automatic:
        opening.append(
            "Your team turned on automatic patch versions, and can turn them off on the Admin tab."
        )
    if campaign.accept_irreversible:
        opening.append("A change across several release series cannot be undone afterwards.")
    kind = "Emergency" if campaign.emergency else "Planned"
    subject = f"{kind} maintenance: {databases} will change to MongoDB {campaign.version}"
    return subject, " ".join(opening), [_plan(campaign, row, earliest) for row in affected]


def _is_to_change(row: Affected) -> bool:
    return row.target.state in OPEN and not row.database.deleted_at


def _too_late(campaign: Campaign) -> tuple[str, str, list[str]]:
    """An emergency's changes can outrun its mail."""
    kind = "Emergency" if campaign.emergency else "Planned"
    opening = f"A change to MongoDB {campaign.version} came to your databases before this notice could."
    return f"{kind} maintenance: a change to MongoDB {campaign.version}", opening, []


def _aside(row: Affected) -> str:
    """A blocked one is named too, since a retry can change it with no further notice."""
    if row.target.state == TargetState.BLOCKED and not row.database.deleted_at:
        return "it cannot be changed for now. The operators may include it later."
    return _outcome(row)


def _plan(campaign: Campaign, row: Affected, earliest: datetime) -> str:
    deployment = row.target.deployment
    if deployment.topology == Topology.STANDALONE:
        how = "one restart, with a pause of a few seconds"
    else:
        how = "one member restarts at a time, and the primary is handed over"
    line = f"{row.database}, from {row.target.from_version}: {how}."
    if window := campaign.window_for(deployment):
        day = window.earliest_start(earliest).astimezone(zone_named(window.time_zone))
        line += f" It waits for its window, {window}: on {day:%Y-%m-%d} at the earliest."
    return line


def _after(campaign: Campaign, affected: Sequence[Affected]) -> tuple[str, str, list[str]]:
    live = [row for row in affected if not row.database.deleted_at]
    done = sum(row.target.deployment.version == campaign.version for row in live)
    if live and done == len(live):
        subject = f"Maintenance finished: {counted(done, 'database')} now on MongoDB {campaign.version}"
    else:
        subject = f"Maintenance ended: {done} of {len(affected)} changed to MongoDB {campaign.version}"
    trouble_first = sorted(affected, key=lambda row: row.target.state == TargetState.SUCCEEDED)
    opening = f"The change to MongoDB {campaign.version} has ended for your team."
    return subject, opening, [f"{row.database}: {_outcome(row)}" for row in trouble_first]


def _outcome(row: Affected) -> str:
    if row.database.deleted_at:
        return "it was deleted."
    outcome = OUTCOMES.get(row.target.state, "it runs {}, and the change is being tried again.")
    return outcome.format(row.target.deployment.version)
