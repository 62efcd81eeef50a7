"""Advances a campaign by one tick: a single transaction, with no network call."""

import logging
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Max, Min
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.refusals import Refusal
from controlplane.times.moments import shown
from fleet.campaigns import launch, preparation, readiness, selection, transitions, verdicts
from fleet.models import Campaign, NoticeKind, NoticeState, Target, TargetState
from fleet.models.campaigns import LEFT_BEHIND, OPEN
from fleet.notices import queue
from provisioning.catalogue import versions
from provisioning.domain.text import counted, listed
from provisioning.models import Channel, Operation, OperationState
from provisioning.rolling.params import ChangeVersionParams

logger = logging.getLogger(__name__)

# The end of a change wakes its campaign at once. Ticks are for all else that a campaign can wait for.
TICK = timedelta(seconds=2)
RETRY_AFTER_ERROR = timedelta(minutes=1)
# The waits after each refusal of an automatic patch, such as for a member that was down.
PATCH_RETRIES = [timedelta(hours=hours) for hours in (1, 4, 12, 24, 48)]


def tick_due() -> bool:
    """Ticks every campaign that is due, and returns whether there was one."""
    ticked = False
    for pk in Campaign.objects.filter(due_at__lte=timezone.now()).values_list("pk", flat=True):
        try:
            ticked |= tick(pk)
        except Exception:
            logger.exception("Campaign %s could not be advanced; the others go on", pk)
            Campaign.objects.filter(pk=pk).update(due_at=timezone.now() + RETRY_AFTER_ERROR)
    return ticked


def next_due() -> datetime | None:
    return Campaign.objects.aggregate(at=Min("due_at"))["at"]


def tick(pk: UUID) -> bool:
    with transitions.changing(pk) as campaign:
        now = timezone.now()
        if not campaign.due_at or campaign.due_at > now:
            return False
        campaign.due_at = _advance(campaign, now)
    return True


def _advance(campaign: Campaign, now: datetime) -> datetime | None:
    """Advances a campaign, and returns when its next tick is due."""
    if campaign.state == OperationState.CANCELLED:
        _cancel_waiting(campaign, now)
    elif not campaign.is_prepared:
        if campaign.state == OperationState.PAUSED:
            return None
        preparation.prepare(campaign)
        return now
    elif campaign.retry_requested:
        _reopen(campaign, now)
    _collect(campaign, now)
    due_at = _start_next(campaign, now) if campaign.state == OperationState.RUNNING else None
    if not (campaign.is_finished or campaign.count(*OPEN)):
        _finish(campaign, now)
        due_at = None
    if queue.follow_up(campaign):
        return now
    return now + TICK if campaign.count(TargetState.RUNNING) else due_at


def _collect(campaign: Campaign, now: datetime) -> None:
    """Records the changes that have ended, and the bad verdicts on those that ended earlier."""
    running = campaign.targets.filter(state=TargetState.RUNNING)
    failed = []
    for rows in (running, verdicts.gone_bad(campaign)):
        for target in rows.select_related("operation__watch", "deployment", "database").order_by("pk"):
            if not (target.operation and target.operation.is_finished):
                continue
            state, reason = _outcome(campaign, target, target.operation, now)
            if (state, reason) != (target.state, target.reason):
                campaign.canaries_passed -= target.is_canary and target.state == TargetState.SUCCEEDED
                transitions.move(campaign, target, state, reason)
                campaign.canaries_passed += target.is_canary and state == TargetState.SUCCEEDED
                failed += [target] if state == TargetState.FAILED else []
    if failed:
        _halt_on_failures(campaign, failed)


def _outcome(
    campaign: Campaign, target: Target, operation: Operation, now: datetime
) -> tuple[TargetState, str]:
    if operation.state == OperationState.SUCCEEDED:
        return verdicts.outcome(campaign, target)
    if end := readiness.out_of_service(target):
        return end.state, end.reason
    if _missed_its_window(operation):
        return TargetState.CANCELLED if campaign.is_finished else TargetState.WAITING, operation.reason
    if operation.state == OperationState.CANCELLED:
        return TargetState.BLOCKED, f"Someone cancelled its change. {operation.reason}".strip()
    if campaign.is_automatic and operation.was_refused and not campaign.is_finished:
        return _after_refused_patch(campaign, target, operation, now)
    return TargetState.FAILED, f"{operation.get_state_display()}: {operation.reason}"


def _after_refused_patch(
    campaign: Campaign, target: Target, operation: Operation, now: datetime
) -> tuple[TargetState, str]:
    """Puts the target back in line. A refusal touched nothing, and says nothing about the release."""
    refusals = target.deployment.operations.filter(
        kind=operation.kind,
        params__version=campaign.version,
        was_refused=True,
        requested_by=None,
        created_at__gte=campaign.created_at,
    )
    if (number := refusals.count()) > len(PATCH_RETRIES):
        return TargetState.BLOCKED, f"It was refused {number} times. {operation.reason}"
    target.due_at = now + PATCH_RETRIES[number - 1]
    return TargetState.WAITING, f"{operation.reason} It is tried again from {shown(target.due_at)}."


def _missed_its_window(operation: Operation) -> bool:
    """Whether the operation cancelled itself. A person's cancel is a request, or precedes the start."""
    by_itself = operation.started_at is not None and not operation.cancel_requested
    return (
        operation.state == OperationState.CANCELLED
        and by_itself
        and bool(ChangeVersionParams.of(operation).begin_by)
    )


def _halt_on_failures(campaign: Campaign, failed: list[Target]) -> None:
    campaign.failures += len(failed)
    if canary := next((target for target in failed if target.is_canary), None):
        _halt(campaign, f"The canary, {canary.database}, did not succeed. {canary.reason}")
    elif campaign.failures > campaign.max_failures:
        count = f"{counted(campaign.failures, 'change')} failed, and the limit is {campaign.max_failures}"
        _halt(campaign, f"{count}. The last to fail was {failed[-1].database}. {failed[-1].reason}")


def _halt(campaign: Campaign, reason: str) -> None:
    """Halts the campaign, unless no target is waiting, in which case it ends as failed."""
    if campaign.count(TargetState.WAITING) and not campaign.halted:
        campaign.state, campaign.halted, campaign.reason = OperationState.PAUSED, True, reason
        record_event(campaign, "campaign.halted", f"Halted: {campaign}. {reason}")


def why_version_unusable(campaign: Campaign) -> str:
    """Says why the campaign's version can no longer be used, such as that it was withdrawn or deleted."""
    try:
        version = versions.resolve(campaign.version)
    except Refusal as refusal:
        return str(refusal).partition(" Choose from")[0]
    return (
        f"{version} is no longer stable."
        if campaign.is_automatic and version.channel != Channel.STABLE
        else ""
    )


def _start_next(campaign: Campaign, now: datetime) -> datetime | None:
    if not campaign.count(TargetState.WAITING):
        campaign.reason = "The last changes are under way."
        return None
    if unfit := why_version_unusable(campaign):
        _halt(campaign, unfit)
        return None
    campaign.starts_at = campaign.starts_at or _end_of_notice(campaign, now)
    if not campaign.starts_at:
        campaign.reason = "Sending the notices."
        return now + TICK
    if campaign.starts_at > now:
        campaign.reason = f"The notice period runs until {shown(campaign.starts_at)}."
        return campaign.starts_at
    launch.launch(campaign, now)
    first = launch.eligible_targets(campaign).order_by("due_at", "pk").first()
    if campaign.count(TargetState.RUNNING) or not first:
        campaign.reason = "The canary goes first." if campaign.canaries_passed < campaign.canaries else ""
    else:
        which = "The canary" if campaign.canaries_passed < campaign.canaries else "The next one"
        campaign.reason = (
            f"No deployment can be changed now. {which} is {first.database}. {first.reason}".strip()
        )
    return max(first.due_at, now + TICK) if first else None


def _end_of_notice(campaign: Campaign, now: datetime) -> datetime | None:
    """Returns when the notice period ends: one time for all, so mail order cannot upset wave order."""
    if campaign.emergency:
        return campaign.created_at + campaign.notice_period
    untried = campaign.notices.filter(state=NoticeState.PENDING, kind=NoticeKind.BEFORE)
    if untried.exists():
        return None
    last = campaign.notices.filter(kind=NoticeKind.BEFORE).aggregate(at=Max("sent_at"))["at"]
    if campaign.is_automatic:
        # The Admin page announces it, even to a team that no mail reaches.
        return (last or campaign.created_at) + campaign.notice_period
    # With nobody told there is no period to wait for. Whoever is told later gets a whole one then.
    return last + campaign.notice_period if last else now


def _finish(campaign: Campaign, now: datetime) -> None:
    campaign.state = OperationState.FAILED if campaign.count(*LEFT_BEHIND) else OperationState.SUCCEEDED
    outcomes = [f"{number:,} {state}" for state, number in campaign.counts.items() if number]
    total = counted(campaign.count(*TargetState), "deployment")
    campaign.reason = f"Of {total}, {listed(outcomes)}." if outcomes else "No deployment matched."
    if not campaign.is_automatic and (more := selection.latecomers(campaign).count()):
        late = counted(more, "deployment")
        campaign.reason += f" Start another campaign for {late} that did not match when this one began."
    campaign.halted, campaign.finished_at = False, now
    record_event(campaign, f"campaign.{campaign.state}", f"{campaign}: {campaign.state}. {campaign.reason}")


def _cancel_waiting(campaign: Campaign, now: datetime) -> None:
    waiting = campaign.targets.filter(state=TargetState.WAITING)
    if waiting.update(state=TargetState.CANCELLED, reason="", owes_notice=True, finished_at=now):
        transitions.recount(campaign)
        queue.drop_announcements(campaign, now)


def _reopen(campaign: Campaign, now: datetime) -> None:
    anew = {"reason": "", "due_at": now, "finished_at": None, "owes_notice": False, "is_canary": False}
    campaign.targets.filter(state__in=LEFT_BEHIND).update(state=TargetState.WAITING, **anew)
    transitions.recount(campaign)
    queue.try_again(campaign, now)
    campaign.retry_requested = False
