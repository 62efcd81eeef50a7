"""Starting the next targets: canaries first, then wave by wave, within the limits."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Case, Exists, Min, OuterRef, QuerySet, When

from controlplane.refusals import Refusal
from fleet.campaigns import transitions
from fleet.campaigns.readiness import Defer, End, Hold, Obstacle, Readiness
from fleet.models import Campaign, Target, TargetState
from provisioning.models import Host, Member, OperationState
from provisioning.rolling import services as rolling

# However long the line is, a tick looks at this many, and reads the notices of only a few.
LOOKED_AT = 100
TRIES_PER_TICK = 20
# How long a busy target keeps later waves waiting, and how often it is looked at after that.
PATIENCE = timedelta(minutes=2)
LOOK_AGAIN = timedelta(seconds=30)
# One that was deleted or changed meanwhile should not stay on the page until its window opens.
LONGEST_DEFERRAL = timedelta(hours=1)
# A stand-in comes from the cheapest plan, as the canary did.
CANARIES_FIRST = (Case(When(wave=0, then=0), default=1), "-wave", "pk")


def in_line(campaign: Campaign) -> QuerySet[Target]:
    """The waiting targets that may go next. A canary that has to wait is not replaced by a worse one."""
    waiting = campaign.targets.filter(state=TargetState.WAITING)
    if campaign.canaries_passed >= campaign.canaries:
        return waiting
    return waiting.filter(canary_rank=waiting.aggregate(best=Min("canary_rank"))["best"] or 0)


def launch(campaign: Campaign, now: datetime) -> None:
    moving = _moving()
    own = [target for target in moving if target.campaign_id == campaign.pk]
    canaries_needed = max(campaign.canaries - campaign.canaries_passed, 0)
    room = campaign.max_concurrent - len(own)
    if canaries_needed:
        room = min(room, canaries_needed - len(own))
    if room <= 0:
        return
    order = CANARIES_FIRST if canaries_needed else ("pk",)
    due = in_line(campaign).filter(due_at__lte=now).order_by(*order)
    # The ids first, so that only these few are joined to their rows.
    head = Target.objects.filter(pk__in=list(due.values_list("pk", flat=True)[:LOOKED_AT])).order_by(*order)
    if line := list(head.select_related("deployment__maintenance", "database__plan")):
        _Launch(campaign, line, moving, now).fill(room, as_canaries=canaries_needed > 0)


def _moving() -> list[Target]:
    """Of every campaign. One that is paused or on a silent host can stay so for days, so it is left out."""
    running = Target.objects.filter(state=TargetState.RUNNING)
    stranded = Member.objects.filter(deployment=OuterRef("deployment"), host__in=Host.objects.away())
    return list(running.filter(~Exists(stranded)).exclude(operation__state=OperationState.PAUSED))


class _Launch:
    def __init__(self, campaign: Campaign, line: list[Target], moving: list[Target], now: datetime) -> None:
        self.campaign, self.line, self.now = campaign, line, now
        self.readiness = Readiness(campaign, line, now)
        # The earliest wave that is not through. No later one begins.
        self.wave = min((target.wave for target in moving if target.campaign_id == campaign.pk), default=None)
        self.hosts = _hosts([target.deployment_id for target in (*moving, *line)])
        self.load = Counter(host for target in moving for host in self.hosts[target.deployment_id])

    def fill(self, room: int, as_canaries: bool) -> None:
        tries = TRIES_PER_TICK
        for target in self.line:
            if not (room and tries) or (self.wave is not None and target.wave > self.wave):
                return
            hosts = self.hosts[target.deployment_id]
            if obstacle := self.readiness.obstacle(target, hosts):
                self._put_off(target, obstacle)
            elif any(self.load[host] >= self.campaign.max_per_host for host in hosts):
                self.wave = target.wave
            else:
                tries -= 1
                if obstacle := self.readiness.untold(target) or self._start(target, as_canaries):
                    self._put_off(target, obstacle)
                else:
                    room -= 1

    def _start(self, target: Target, as_canary: bool) -> Hold | None:
        campaign, closes_at = self.campaign, self.readiness.closes_at(target)
        try:
            operation = rolling.queue_change(
                target.deployment, campaign.version, campaign.accept_irreversible, begin_by=closes_at
            )
        except Refusal as refusal:
            # Someone got there within this tick. The next look shows what they did.
            return Hold(str(refusal))
        target.operation, target.is_canary = operation, as_canary
        target.from_version = target.deployment.version
        transitions.move(campaign, target, TargetState.RUNNING)
        self.load.update(self.hosts[target.deployment_id])
        self.wave = target.wave
        return None

    def _put_off(self, target: Target, obstacle: Obstacle) -> None:
        row = Target.objects.filter(pk=target.pk)
        match obstacle:
            case End(state, reason):
                transitions.move(self.campaign, target, state, reason)
            case Defer(until, reason):
                row.update(due_at=min(until, self.now + LONGEST_DEFERRAL), reason=reason, held_since=None)
            case Hold(reason) if target.held_since and self.now - target.held_since > PATIENCE:
                row.update(due_at=self.now + LOOK_AGAIN, reason=reason)
            case Hold(reason):
                self.wave = target.wave
                if not target.held_since or target.reason != reason:
                    row.update(reason=reason, held_since=target.held_since or self.now)


def _hosts(deployments: Sequence[UUID]) -> defaultdict[UUID, set[str]]:
    hosts = defaultdict(set)
    members = Member.objects.filter(deployment__in=deployments).exclude(host=None)
    for deployment, host in members.values_list("deployment", "host"):
        hosts[deployment].add(host)
    return hosts
