"""Prepares a campaign: stores its targets, then their databases and notices in batches."""

from collections.abc import Sequence

from django.utils import timezone

from fleet.campaigns import selection, transitions
from fleet.campaigns.selection import Candidate
from fleet.models import Affected, Campaign, Target, TargetState
from fleet.notices import queue
from fleet.rules.eligibility import Verdict
from provisioning.models import Database, OperationState


def choose(campaign: Campaign, names: Sequence[str], candidates: Sequence[Candidate]) -> None:
    Target.objects.bulk_create((_target(campaign, c) for c in candidates), batch_size=500)
    campaign.waves = [{"name": name, "counts": {}} for name in names]
    transitions.recount(campaign)


def _target(campaign: Campaign, candidate: Candidate) -> Target:
    target = Target(
        campaign=campaign,
        deployment_id=candidate.deployment,
        database_id=candidate.database,
        wave=candidate.wave,
        from_version=candidate.version,
        databases=candidate.databases,
        canary_rank=candidate.canary_rank,
    )
    if candidate.prospect.verdict == Verdict.WOULD_FAIL:
        target.reason = f"It may fail. {candidate.prospect.reason}"
    if candidate.prospect.verdict == Verdict.BLOCKED:
        target.state, target.reason = TargetState.BLOCKED, candidate.prospect.reason
        target.finished_at = timezone.now()
    return target


def prepare(campaign: Campaign) -> None:
    if campaign.waves is None:
        choose(campaign, *selection.line_up(campaign))
    campaign.reason = "Listing the databases and writing the notices."
    rest = campaign.targets.filter(pk__gt=campaign.enrolled_up_to or 0)
    if targets := transitions.first_batch(rest):
        enrol(campaign, targets)
        campaign.enrolled_up_to = targets[-1].pk
    else:
        campaign.enrolled_up_to, campaign.state = None, OperationState.RUNNING


def enrol(campaign: Campaign, targets: Sequence[Target]) -> None:
    """Records the targets' databases and queues their notices. A repeat adds sandboxes created since."""
    by_deployment = {target.deployment_id: target for target in targets}
    served = Database.objects.live().filter(deployment__in=by_deployment)
    columns = served.values_list("pk", "deployment", "team", "is_sandbox", "deployment__is_shared")
    affected = [
        Affected(
            campaign=campaign,
            target=by_deployment[deployment],
            database_id=pk,
            team_id=None if is_shared and not is_sandbox else team,
        )
        for pk, deployment, team, is_sandbox, is_shared in columns
    ]
    affected.sort(key=lambda row: row.target_id)
    Affected.objects.bulk_create(affected, ignore_conflicts=True)
    to_change = (row for row in affected if row.target.state == TargetState.WAITING)
    queue.announce(campaign, [row.team_id for row in to_change if row.team_id])
