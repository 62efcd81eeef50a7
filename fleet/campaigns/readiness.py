"""Whether a waiting target can go now."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import QuerySet

from controlplane.times.moments import shown
from fleet.campaigns import preparation
from fleet.campaigns.selection import IN_SERVICE, EligibilityCheck
from fleet.models import Campaign, Maintenance, Notice, NoticeKind, NoticeState, Target, TargetState
from fleet.rules.eligibility import Verdict
from provisioning.domain.text import counted, sentence
from provisioning.domain.versions import sort_key
from provisioning.models import PAUSE_STATES, Database, DeploymentState, Host, Operation


@dataclass(frozen=True)
class End:
    state: TargetState
    reason: str


@dataclass(frozen=True)
class Defer:
    """The target leaves the queue until then, and later waves do not wait for it."""

    until: datetime
    reason: str


@dataclass(frozen=True)
class Busy:
    """The target should be free in a moment, so it keeps its place for a while."""

    reason: str


Obstacle = End | Defer | Busy


def out_of_service(target: Target) -> End | None:
    if target.deployment.state in PAUSE_STATES:
        return End(TargetState.SKIPPED, "The database was paused.")
    if target.database.deleted_at or target.deployment.state not in IN_SERVICE:
        return End(TargetState.SKIPPED, "The database was deleted.")
    return None


class Readiness:
    def __init__(self, campaign: Campaign, targets: list[Target], now: datetime) -> None:
        self.campaign, self.now, self.check = campaign, now, EligibilityCheck(campaign)
        unfinished = Operation.objects.unfinished().on_members()
        theirs = unfinished.filter(deployment__in=[target.deployment_id for target in targets])
        self.busy: dict[UUID, str] = dict(theirs.values_list("deployment", "title"))
        self.silent: dict[str, str] = dict(Host.objects.away().values_list("pk", "name"))

    def obstacle(self, target: Target, hosts: set[str]) -> Obstacle | None:
        """Returns what keeps a target from starting, from data that was read for all targets at once."""
        return (
            self._unneeded(target)
            or self._window(target)
            or self._silent_host(hosts)
            or self._busy(target)
            or self._blocked(target)
        )

    def _silent_host(self, hosts: set[str]) -> Defer | None:
        if silent := sorted(self.silent[host] for host in hosts if host in self.silent):
            return Defer(self.now + timedelta(minutes=1), f"The host {silent[0]} is unreachable.")
        return None

    def _unneeded(self, target: Target) -> End | None:
        campaign, version = self.campaign, target.deployment.version
        if end := out_of_service(target):
            return end
        if version == campaign.version:
            return End(TargetState.SKIPPED, f"It already runs {version}.")
        # An earlier attempt of several hops may have left it on the way.
        on_the_way = target.operation_id and sort_key(version) < sort_key(campaign.version)
        if version not in campaign.from_versions and not on_the_way:
            return End(TargetState.SKIPPED, f"It has been changed to {version} meanwhile.")
        if campaign.is_automatic and not Maintenance.of(target.deployment).auto_patch:
            return End(TargetState.SKIPPED, "Automatic patches were turned off.")
        if campaign.is_automatic and target.deployment.previous_version == campaign.version:
            return End(TargetState.SKIPPED, f"It ran {campaign.version} before, and was changed back.")
        return None

    def closes_at(self, target: Target) -> datetime | None:
        window = self.campaign.window_for(target.deployment)
        return window.next_opening(self.now)[1] if window else None

    def _window(self, target: Target) -> Defer | None:
        window = self.campaign.window_for(target.deployment)
        if window and (opens := window.earliest_start(self.now)) > self.now:
            return Defer(opens, f"Its maintenance window opens at {shown(opens)}.")
        return None

    def _busy(self, target: Target) -> Busy | None:
        if title := self.busy.get(target.deployment_id):
            return Busy(f"Another operation comes first: {title}.")
        if target.deployment.state != DeploymentState.READY:
            return Busy("It is still being created.")
        return None

    def _blocked(self, target: Target) -> End | None:
        deployment = target.deployment
        prospect = self.check.by_rows(
            target.database.plan, deployment.version, deployment.fcv, deployment.options
        )
        return End(TargetState.BLOCKED, prospect.reason) if prospect.verdict == Verdict.BLOCKED else None

    def notice_obstacle(self, target: Target) -> Obstacle | None:
        """Returns an obstacle until every affected team has had notice, including each sandbox's team."""
        preparation.enrol(self.campaign, [target])
        if self.campaign.emergency:
            return None
        served = Database.objects.live().filter(
            deployment=target.deployment_id, is_sandbox=target.deployment.is_shared
        )
        notices = list(self._notices(served))
        if not self.campaign.needs_notice:
            notices = [notice for notice in notices if notice.state != NoticeState.FAILED]
        if failed := [notice for notice in notices if notice.state == NoticeState.FAILED]:
            others = f" Notices to {counted(len(failed) - 1, 'more team')} failed too." if failed[1:] else ""
            cause = f"The notice to {failed[0].team} failed. {sentence(failed[0].answer)}{others}"
            return End(TargetState.BLOCKED, cause)
        if retries := [n.due_at for n in notices if n.state == NoticeState.RETRYING and n.due_at]:
            return Defer(max(self.now, *retries) + timedelta(seconds=5), "Its notice is being tried again.")
        if not all(notice.sent_at for notice in notices):
            return Busy("Its notice is being sent.")
        return self._notice_period(served, notices)

    def _notices(self, served: QuerySet[Database]) -> QuerySet[Notice]:
        theirs = self.campaign.notices.filter(kind=NoticeKind.BEFORE, team__in=served.values("team"))
        return theirs.select_related("team").order_by("pk")

    def _notice_period(self, served: QuerySet[Database], notices: list[Notice]) -> Defer | None:
        # A sandbox made since is told and no more, or a stream of them could put the change off for ever.
        entitled = set(served.filter(created_at__lte=self.campaign.created_at).values_list("team", flat=True))
        sent = [notice.sent_at for notice in notices if notice.sent_at and notice.team_id in entitled]
        if sent and (ends := max(sent) + self.campaign.notice_period) > self.now:
            return Defer(ends, f"Its notice was sent late, so its notice period ends at {shown(ends)}.")
        return None
