"""Turns an operator's request, as typed, into a campaign."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare, one_line
from fleet.campaigns import selection, triggers
from fleet.models import Campaign
from provisioning.domain.text import listed
from provisioning.domain.versions import Series, is_release, sort_key, tidy
from provisioning.models import Host, Plan, Version
from provisioning.rolling import services as rolling
from provisioning.runtime.operations import Requester

USUAL_NOTICE_HOURS = 24
MOST_NOTICE_HOURS = 24 * 90
LONGEST_MESSAGE = 2000


class Limit(NamedTuple):
    label: str
    least: int
    most: int
    meaning: str


LIMITS = {
    "canaries": Limit(
        "Canaries", 0, 100, "Deployments that change first, as a test. If one fails, the campaign halts."
    ),
    "canary_seconds": Limit(
        "Watch each canary for",
        0,
        24 * 3600,
        "How long each canary must run well on the new version before the waves begin.",
    ),
    "max_concurrent": Limit("Changes at once", 1, 500, "How many deployments may change at the same time."),
    "max_per_host": Limit(
        "Changes at once per host",
        1,
        100,
        "How many may change at the same time on one host, counting every campaign.",
    ),
    "max_failures": Limit("Failures tolerated", 0, 100_000, "The campaign halts if more changes fail."),
}


def draft(
    version: str,
    from_versions: Sequence[str] = (),
    plans: Sequence[str] = (),
    hosts: Sequence[str] = (),
    notice_hours: float | None = None,
    message: str = "",
    **settings: Any,
) -> Campaign:
    """Validates the request and returns an unsaved campaign, which can be previewed."""
    target = rolling.target_version(version)
    if notice_hours is None:
        notice_hours = 0 if settings.get("emergency") else USUAL_NOTICE_HOURS
    if not 0 <= notice_hours <= MOST_NOTICE_HOURS:
        cause = f"The notice lasts from 0 to {MOST_NOTICE_HOURS} hours."
        raise Refusal("invalid_notice_hours", cause, field="notice_hours")
    return Campaign(
        version=target,
        from_versions=_origins(from_versions, target),
        plans=_named("plan", Plan.objects.all(), "slug", plans),
        hosts=_named("host", Host.objects.all(), "pk", hosts),
        notice_hours=notice_hours,
        message="\n".join(map(one_line, message.strip().splitlines())),
        **settings,
    )


def start(by: Requester, **order: Any) -> Campaign:
    """Starts a campaign by storing one row. The first ticks choose the targets and write the notices."""
    access.require_operator(by.user)
    if earlier := _earlier(by):
        return earlier
    campaign = draft(**order)
    if reason := selection.why_all_blocked(campaign):
        cause = f"Every deployment that matches is blocked, so nothing would change. One reason: {reason}"
        raise Conflict("all_blocked", cause)
    campaign.requested_by = by.user
    campaign.idempotency_key, campaign.request_digest = by.idempotency_key, by.digest
    try:
        with transaction.atomic():
            begin(campaign)
    except IntegrityError:
        if twin := _earlier(by):
            return twin
        raise
    return campaign


def begin(campaign: Campaign) -> None:
    campaign.save()
    message = f"Started: {campaign}, from {listed(campaign.from_versions, 'or')}."
    record_event(campaign, "campaign.started", message, campaign.requested_by)
    triggers.wake_campaigns()


def _earlier(by: Requester) -> Campaign | None:
    own = Campaign.objects.filter(requested_by=by.user, idempotency_key=by.idempotency_key)
    campaign = own.first() if by.idempotency_key else None
    if campaign and campaign.request_digest != by.digest:
        cause = f"This Idempotency-Key was used for another request (campaign {campaign.pk})."
        raise Conflict("idempotency_key_reused", f"{cause} Send a new key with each new request.")
    return campaign


def _origins(typed: Sequence[str], target: str) -> list[str]:
    releases = list(Version.objects.values_list("version", flat=True))
    if typed:
        chosen = {
            release for text in _items(typed, tidy) for release in _matching_releases(text, releases, target)
        }
    else:
        chosen = {release for release in releases if sort_key(release) < sort_key(target)}
    if not (origins := [release for release in releases if release in chosen and release != target]):
        cause = f"That leaves no version to change from. Name one other than {target}."
        raise Refusal("same_version", cause, field="from_versions")
    return origins


def _items(typed: Sequence[str], is_whole: Callable[[str], object]) -> list[str]:
    """Splits pasted lines or columns into items. Text that `is_whole` keeps its spaces and commas."""
    for separator in (r"[,;\t\r\n]", r"\s"):
        pieces = ([] if is_whole(text) else list(filter(bare, re.split(separator, text))) for text in typed)
        # Nothing but separators stays as it is, to be refused: it must not come to mean all.
        typed = [item for text, items in zip(typed, pieces, strict=True) for item in items or [text]]
    return list(typed)


def _matching_releases(typed: str, releases: Sequence[str], target: str) -> list[str]:
    """Returns the releases that a version or series names. A series never downgrades a newer patch."""
    number = tidy(typed) or ""
    found = [release for release in releases if number in (release, str(Series.of(release)))]
    if not found:
        raise _unknown("version", "from_versions", typed, releases)
    if is_release(number) or Series.of(number) != Series.of(target):
        return found
    return [release for release in found if sort_key(release) < sort_key(target)]


def _named(what: str, rows: QuerySet, key: str, typed: Sequence[str]) -> list[str]:
    """Returns the keys of the rows that were typed, by key or by name."""
    names = dict(rows.order_by("name").values_list(key, "name")) if typed else {}
    keys = defaultdict(set)
    for pk, name in names.items():
        keys[_folded(name)].add(pk)
    keys.update({_folded(pk): {pk} for pk in names})
    chosen: set[str] = set()
    for text in _items(typed, lambda text: _folded(text) in keys):
        if _folded(text) not in keys:
            raise _unknown(what, f"{what}s", text, list(names.values()))
        chosen |= keys[_folded(text)]
    return sorted(chosen)


def _folded(text: str) -> str:
    return bare(one_line(text)).lower()


def _unknown(what: str, field: str, typed: str, choices: Sequence[str]) -> Refusal:
    some = ", ".join(choices[:30]) + (" and others" if len(choices) > 30 else "")
    cause = f"There is no {what} “{one_line(typed)[:40]}”. Choose from {some}."
    return Refusal(f"unknown_{what}", cause, field=field)
