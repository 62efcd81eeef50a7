"""Starts the next targets: canaries first, then wave by wave, within the limits."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Case, Exists, Min, OuterRef, QuerySet, When

from controlplane.refusals import Refusal
from fleet.campaigns import transitions
from fleet.campaigns.readiness import Busy, Defer, End, Obstacle, Readiness
from fleet.models import Campaign, Target, TargetState
from provisioning.models import Host, Member, OperationState
from provisioning.rolling import services as rolling

# However long the line is, a tick looks at this many, and reads the notices of only a few.
TARGETS_PER_TICK = 100
TRIES_PER_TICK = 20
# How long a busy target keeps later waves waiting, and how often it is looked at after that.
BUSY_GRACE_PERIOD = timedelta(minutes=2)
BUSY_RECHECK = timedelta(seconds=30)
# One that was deleted or changed meanwhile should not stay on the page until its window opens.
LONGEST_DEFERRAL = timedelta(hours=1)
# A stand-in comes from the cheapest plan, as the canary did.
CANARIES_FIRST = (Case(When(wave=0, then=0), default=1), "-wave", "pk")


def eligible_targets(campaign: Campaign) -> QuerySet[Target]:
    """Returns the waiting targets that may go next. A delayed canary is not replaced by a worse one."""
    waiting = campaign.targets.filter(state=TargetState.WAITING)
    if campaign.canaries_passed >= campaign.canaries:
        return waiting
    return waiting.filter(canary_rank=waiting.aggregate(best=Min("canary_rank"))["best"] or 0)


def launch(campaign: Campaign, now: datetime) -> None:
    running = _running_targets()
    own = [target for target in running if target.campaign_id == campaign.pk]
    canaries_needed = max(campaign.canaries - campaign.canaries_passed, 0)
    room = campaign.max_concurrent - len(own)
    if canaries_needed:
        room = min(room, canaries_needed - len(own))
    if room <= 0:
        return
    order = CANARIES_FIRST if canaries_needed else ("pk",)
    due = eligible_targets(campaign).filter(due_at__lte=now).order_by(*order)
    # The ids first, so that only these few are joined to their rows.
    head = Target.objects.filter(pk__in=list(due.values_list("pk", flat=True)[:TARGETS_PER_TICK])).order_by(
        *order
    )
    if line := list(head.select_related("deployment__maintenance", "database__plan")):
        _Launch(campaign, line, running, now).fill(room, as_canaries=canaries_needed > 0)


def _running_targets() -> list[Target]:
    """Returns all campaigns' running targets, but not paused ones or those on a silent host.

    Those can stay as they are for days.
    """
    running = Target.objects.filter(state=TargetState.RUNNING).select_related("operation")
    stranded = Member.objects.filter(deployment=OuterRef("deployment"), host__in=Host.objects.away())
    return list(running.filter(~Exists(stranded)).exclude(operation__state=OperationState.PAUSED))


class _Launch:
    def __init__(self, campaign: Campaign, line: list[Target], running: list[Target], now: datetime) -> None:
        self.campaign, self.line, self.now = campaign, line, now
        self.readiness = Readiness(campaign, line, now)
        # The earliest wave that is not through. No later one begins.
        self.wave = min(
            (target.wave for target in running if target.campaign_id == campaign.pk), default=None
        )
        self.hosts = _hosts([target.deployment_id for target in (*running, *line)])
        # A canary that is only being watched is no load on its hosts.
        changing = (target for target in running if not (target.operation and target.operation.is_finished))
        self.load = Counter(host for target in changing for host in self.hosts[target.deployment_id])

    def fill(self, room: int, as_canaries: bool) -> None:
        tries = TRIES_PER_TICK
        for target in self.line:
            if not (room and tries) or (self.wave is not None and target.wave > self.wave):
                return
            hosts = self.hosts[target.deployment_id]
            if obstacle := self.readiness.obstacle(target, hosts):
                self._postpone(target, obstacle)
            elif any(self.load[host] >= self.campaign.max_per_host for host in hosts):
                self.wave = target.wave
            else:
                tries -= 1
                if obstacle := self.readiness.notice_obstacle(target) or self._start(target, as_canaries):
                    self._postpone(target, obstacle)
                else:
                    room -= 1

    def _start(self, target: Target, as_canary: bool) -> Busy | None:
        campaign, closes_at = self.campaign, self.readiness.closes_at(target)
        try:
            operation = rolling.queue_change(
                target.deployment,
                campaign.version,
                campaign.accept_irreversible,
                closes_at,
                campaign.emergency,
            )
        except Refusal as refusal:
            # Someone got there within this tick. The next look shows what they did.
            return Busy(str(refusal))
        target.operation, target.is_canary = operation, as_canary
        target.from_version = target.deployment.version
        transitions.move(campaign, target, TargetState.RUNNING)
        self.load.update(self.hosts[target.deployment_id])
        self.wave = target.wave
        return None

    def _postpone(self, target: Target, obstacle: Obstacle) -> None:
        row = Target.objects.filter(pk=target.pk)
        match obstacle:
            case End(state, reason):
                transitions.move(self.campaign, target, state, reason)
            case Defer(until, reason):
                row.update(due_at=min(until, self.now + LONGEST_DEFERRAL), reason=reason, held_since=None)
            case Busy(reason) if target.held_since and self.now - target.held_since > BUSY_GRACE_PERIOD:
                row.update(due_at=self.now + BUSY_RECHECK, reason=reason)
            case Busy(reason):
                self.wave = target.wave
                if not target.held_since or target.reason != reason:
                    row.update(reason=reason, held_since=target.held_since or self.now)


def _hosts(deployments: Sequence[UUID]) -> defaultdict[UUID, set[str]]:
    hosts = defaultdict(set)
    members = Member.objects.filter(deployment__in=deployments).exclude(host=None)
    for deployment, host in members.values_list("deployment", "host"):
        hosts[deployment].add(host)
    return hosts
