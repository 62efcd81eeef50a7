"""Which deployments a campaign is for, how each would fare, and in what order they go. It reads only SQL."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from controlplane.refusals import Refusal
from fleet.models import Campaign, ChangeWatch, Maintenance, Target, TargetState
from fleet.models.campaigns import OPEN, CanaryRank
from fleet.models.watches import BAD
from fleet.notices import recipients
from fleet.rules import eligibility
from fleet.rules.eligibility import KnownMember, Prospect, Verdict
from insights.latest import latest_readings
from provisioning.domain import choices
from provisioning.models import (
    Channel,
    Database,
    Deployment,
    DeploymentState,
    Member,
    Operation,
    Plan,
    Version,
)
from provisioning.rolling.chosen_options import require_allowed_on

CANARY_WAVE = "Canary"
SAMPLES_AT_ONCE = 500
IN_SERVICE = (DeploymentState.CREATING, DeploymentState.READY)


@dataclass
class Candidate:
    deployment: UUID
    database: UUID
    name: str
    team_name: str
    plan: Plan
    version: str
    is_shared: bool
    databases: int
    host: str
    # The window that it would wait for, and the operation.
    window: str
    busy_with: str
    prospect: Prospect
    earliest_start: datetime
    wave: int = 0

    @property
    def is_tried(self) -> bool:
        return self.prospect.verdict != Verdict.BLOCKED

    @property
    def canary_rank(self) -> CanaryRank:
        if self.prospect.verdict == Verdict.WOULD_FAIL:
            return CanaryRank.WOULD_FAIL
        return CanaryRank.SHARED if self.is_shared else CanaryRank.DEDICATED


def chosen(campaign: Campaign) -> QuerySet[Database]:
    """Returns the own database of each deployment that matches the campaign."""
    rows = Database.objects.live().filter(
        is_sandbox=False,
        deployment__managed=True,
        deployment__state__in=IN_SERVICE,
        deployment__version__in=campaign.from_versions,
    )
    if campaign.plans:
        rows = rows.filter(plan__slug__in=campaign.plans)
    if campaign.hosts:
        rows = rows.filter(deployment__in=Member.objects.filter(host__in=campaign.hosts).values("deployment"))
    return _wanting_patch(rows, campaign.version) if campaign.is_automatic else rows


def latecomers(campaign: Campaign) -> QuerySet[Database]:
    """Returns the databases that match the campaign now, but are not among its targets."""
    return chosen(campaign).filter(~Exists(campaign.targets.filter(deployment=OuterRef("deployment"))))


def in_other_campaigns(draft: Campaign) -> QuerySet[Database]:
    unfinished = Target.objects.filter(state__in=OPEN, campaign__finished_at=None)
    return chosen(draft).filter(deployment__in=unfinished.values("deployment"))


def _wanting_patch(rows: QuerySet[Database], version: str) -> QuerySet[Database]:
    """Keeps the databases that opted in, unless this patch was already tried or reverted on them."""
    had_its_turn = Q(campaign__is_automatic=True) & ~Q(state=TargetState.SKIPPED)
    targets = Target.objects.filter(
        had_its_turn | Q(state__in=OPEN), deployment=OuterRef("deployment"), campaign__version=version
    )
    bad = ChangeWatch.objects.filter(deployment=OuterRef("deployment"), version=version, verdict__in=BAD)
    return rows.filter(~Exists(targets), ~Exists(bad), deployment__maintenance__auto_patch=True).exclude(
        deployment__previous_version=version
    )


def why_all_blocked(campaign: Campaign) -> str:
    """Returns one reason if every matching deployment is blocked, and otherwise an empty string."""
    check, plans, reason = EligibilityCheck(campaign), Plan.objects.in_bulk(), ""
    columns = ("plan", "deployment__version", "deployment__fcv", "deployment__options")
    for plan, *state in chosen(campaign).values_list(*columns).iterator():
        if (prospect := check.by_rows(plans[plan], *state)).verdict != Verdict.BLOCKED:
            return ""
        reason = prospect.reason
    return reason


def line_up(campaign: Campaign) -> tuple[list[str], list[Candidate]]:
    """Returns the names of the waves, and the candidates in the order in which they go."""
    candidates = _candidates(campaign)
    plans = sorted({c.plan for c in candidates}, key=lambda plan: (plan.is_shared, -plan.price, plan.pk))
    waves = {plan: number for number, plan in enumerate(plans, 1)}
    for candidate in candidates:
        candidate.wave = waves[candidate.plan]
    for candidate in _canaries(candidates, campaign.canaries):
        candidate.wave = 0
    return [CANARY_WAVE, *(plan.name for plan in plans)], _in_order(candidates)


def _canaries(candidates: Sequence[Candidate], number: int) -> list[Candidate]:
    """Picks the canaries: by best rank, then earliest start, then cheapest plan."""
    tried = [c for c in candidates if c.is_tried]
    return sorted(
        tried,
        key=lambda c: (
            (c.canary_rank, bool(c.window), c.earliest_start),
            (c.prospect.verdict != Verdict.READY, -c.wave, c.busy_with),
        ),
    )[:number]


def _in_order(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Sorts by wave, alternating hosts within each, so that one host cannot hold up the queue."""
    taken: Counter[tuple[int, str]] = Counter()
    places = {}
    for c in candidates:
        taken[c.wave, c.host] += 1
        places[c.deployment] = (c.wave, c.canary_rank, taken[c.wave, c.host])
    return sorted(candidates, key=lambda c: places[c.deployment])


def _candidates(campaign: Campaign) -> list[Candidate]:
    own = chosen(campaign)
    deployments = own.values("deployment")
    plans, members = Plan.objects.in_bulk(), _members(deployments)
    foreseen = _by_samples(members) | (_by_owners(deployments) if campaign.needs_notice else {})
    sandboxes = Database.objects.live().filter(is_sandbox=True, deployment__in=deployments)
    sharing = dict(sandboxes.values_list("deployment").annotate(Count("pk")))
    busy = dict(Operation.objects.unfinished().on_members().values_list("deployment", "title"))
    kept = Maintenance.objects.filter(deployment__in=deployments).exclude(day="")
    windows = {} if campaign.emergency else {row.pk: row.window for row in kept if row.window}
    start = timezone.now() + campaign.notice_period
    check = EligibilityCheck(campaign)
    columns = ("deployment__version", "deployment__fcv", "deployment__options", "deployment__is_shared")
    rows = own.order_by("created_at").values_list("deployment", "pk", "name", "team__name", "plan", *columns)
    return [
        Candidate(
            deployment=pk,
            database=database,
            name=name,
            team_name=team_name,
            plan=plans[plan],
            version=version,
            is_shared=is_shared,
            databases=sharing.get(pk, 0) if is_shared else 1,
            host=members[pk][0].host if members[pk] else "",
            window=str(windows.get(pk, "")),
            earliest_start=windows[pk].earliest_start(start) if pk in windows else start,
            busy_with=busy.get(pk, ""),
            prospect=_worse(check.by_rows(plans[plan], version, fcv, options), foreseen.get(pk, Prospect())),
        )
        for pk, database, name, team_name, plan, version, fcv, options, is_shared in rows
    ]


class EligibilityCheck:
    """Decides whether a deployment may be tried at all, and caches the few distinct answers."""

    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign
        self.channels = dict(Version.objects.values_list("version", "channel"))
        self._answers: dict[object, Prospect] = {}

    def by_rows(self, plan: Plan | None, version: str, fcv: str, options: dict[str, Any]) -> Prospect:
        case = (plan, version, fcv, *sorted(choices.of_customer(options)))
        if case not in self._answers:
            self._answers[case] = prospect = self._by_route(plan, version, fcv)
            try:
                require_allowed_on(Deployment(options=options), prospect.way)
            except Refusal as refusal:
                self._answers[case] = Prospect(Verdict.BLOCKED, "path", str(refusal))
        return self._answers[case]

    def _by_route(self, plan: Plan | None, version: str, fcv: str) -> Prospect:
        target = self.campaign.version
        if plan and (channel := self.channels.get(target)) not in plan.channels:
            return Prospect(Verdict.BLOCKED, "path", f"The plan {plan} does not allow {channel} versions.")
        intermediate_versions = [
            release for release, channel in self.channels.items() if channel == Channel.STABLE
        ]
        return eligibility.by_route(
            version, fcv, target, intermediate_versions, self.campaign.accept_irreversible
        )


def _worse(by_rows: Prospect, foreseen: Prospect) -> Prospect:
    if by_rows.verdict == Verdict.BLOCKED or foreseen.verdict == Verdict.READY:
        return by_rows
    return replace(foreseen, irreversible=by_rows.irreversible)


def _by_owners(deployments: QuerySet) -> dict[UUID, Prospect]:
    """Predicts failure for the deployments that serve a team which no notice can reach."""
    served = recipients.without_recipients(recipients.served_by(deployments))
    cause = "{} has no active owner to notify, so nothing on this deployment would be changed."
    rows = served.values_list("deployment", "team__name")
    return {pk: Prospect(Verdict.WOULD_FAIL, "notice", cause.format(team)) for pk, team in rows}


def _members(deployments: QuerySet) -> defaultdict[UUID, list[KnownMember]]:
    members = defaultdict(list)
    rows = Member.objects.filter(deployment__in=deployments)
    columns = rows.values_list("deployment", "address", "host", "config", "is_too_stale")
    for pk, address, host, config, is_too_stale in columns:
        members[pk].append(KnownMember(address, host, config, is_too_stale))
    return members


def _by_samples(members: dict[UUID, list[KnownMember]]) -> dict[UUID, Prospect]:
    ids, found = list(members), dict[UUID, Prospect]()
    limits = (timezone.now(), settings.SAMPLE_STALE_SECONDS, settings.MIN_FREE_DISK_MB)
    for first in range(0, len(ids), SAMPLES_AT_ONCE):
        some = ids[first : first + SAMPLES_AT_ONCE]
        readings = latest_readings(some)
        found |= {pk: eligibility.by_samples(members[pk], readings.get(pk), *limits) for pk in some}
    return found
