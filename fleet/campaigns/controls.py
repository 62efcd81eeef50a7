"""Operators' actions on a started campaign. Each changes one row, and the next tick does the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.utils import timezone

from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict
from controlplane.times.durations import exact_duration
from fleet.campaigns import reconcile, transitions, triggers
from fleet.campaigns.requests import LIMITS
from fleet.models import Campaign
from fleet.models.campaigns import LEFT_BEHIND
from fleet.models.notices import UNREACHED
from provisioning.models import OperationState


def pause(user: User, pk: UUID) -> Campaign:
    """Pauses a campaign. Changes that have begun run to their end."""
    with _operator_change(user, pk) as campaign:
        _require_unfinished(campaign, "pause")
        if campaign.state != OperationState.PAUSED:
            campaign.state, campaign.reason = OperationState.PAUSED, f"Paused by {user}."
            record_event(campaign, "campaign.paused", f"Paused: {campaign}.", user)
    return campaign


def resume(user: User, pk: UUID) -> Campaign:
    with _operator_change(user, pk) as campaign:
        _require_unfinished(campaign, "resume")
        if campaign.state != OperationState.PAUSED:
            raise _refusal("resume", "it is not paused")
        _restart(campaign, "resume")
        record_event(campaign, "campaign.resumed", f"Resumed: {campaign}.", user)
    return campaign


def cancel(user: User, pk: UUID) -> Campaign:
    """Cancels a campaign. Nothing more is started, and nothing is rolled back."""
    with _operator_change(user, pk) as campaign:
        if campaign.state != OperationState.CANCELLED:
            _require_unfinished(campaign, "cancel")
            campaign.state, campaign.reason = OperationState.CANCELLED, f"Cancelled by {user}."
            campaign.halted, campaign.retry_requested, campaign.finished_at = False, False, timezone.now()
            record_event(campaign, "campaign.cancelled", f"Cancelled: {campaign}.", user)
    return campaign


def retry(user: User, pk: UUID) -> Campaign:
    """Retries failed and blocked targets, and undelivered notices. It ends a halt, but not a pause."""
    with _operator_change(user, pk) as campaign:
        if campaign.state == OperationState.CANCELLED:
            raise _refusal("retry", "it was cancelled. Start a new one")
        if not (campaign.count(*LEFT_BEHIND) or campaign.notices.filter(state__in=UNREACHED).exists()):
            raise _refusal("retry", "no deployment and no notice has failed")
        if campaign.halted or campaign.is_finished:
            _restart(campaign, "retry")
        campaign.retry_requested, campaign.failures = True, 0
        record_event(campaign, "campaign.retried", f"Retrying what failed: {campaign}.", user)
    return campaign


def set_limits(user: User, pk: UUID, **limits: int) -> Campaign:
    with _operator_change(user, pk) as campaign:
        if changed := {name: value for name, value in limits.items() if getattr(campaign, name) != value}:
            vars(campaign).update(changed)
            changes = ", ".join(_limit_in_words(name, value) for name, value in changed.items())
            record_event(
                campaign, "campaign.limits_changed", f"Changed the limits of {campaign}: {changes}.", user
            )
    return campaign


def _limit_in_words(name: str, value: int) -> str:
    return f"{LIMITS[name].label.lower()} {exact_duration(value) if name == 'canary_seconds' else value}"


def halt_all(reason: str) -> list[Campaign]:
    """Halts and returns every campaign that is queued or running. Call it in a transaction."""
    going = [
        c
        for c in transitions.lock_campaigns().values()
        if not c.is_finished and c.state != OperationState.PAUSED
    ]
    for campaign in going:
        campaign.state, campaign.halted, campaign.reason = OperationState.PAUSED, True, reason
        campaign.save()
        record_event(campaign, "campaign.halted", f"Halted: {campaign}. {reason}")
    return going


@contextmanager
def _operator_change(user: User, pk: UUID) -> Iterator[Campaign]:
    access.require_operator(user)
    with transitions.changing(pk) as campaign:
        yield campaign
        campaign.due_at = timezone.now()
        triggers.wake_campaigns()


def _restart(campaign: Campaign, verb: str) -> None:
    if unfit := reconcile.why_version_unusable(campaign):
        raise _refusal(verb, unfit.rstrip("."))
    if campaign.halted:
        campaign.failures = 0
    campaign.state = OperationState.RUNNING if campaign.is_prepared else OperationState.QUEUED
    campaign.halted, campaign.reason, campaign.finished_at = False, "", None


def _require_unfinished(campaign: Campaign, verb: str) -> None:
    if campaign.is_finished:
        raise _refusal(verb, f"it has ended ({campaign.state})")


def _refusal(verb: str, cause: str) -> Conflict:
    return Conflict(f"cannot_{verb}", f"Cannot {verb} this campaign: {cause}.")
