"""What a campaign makes of the watches that follow its changes."""

from django.db.models import QuerySet

from fleet.campaigns import triggers
from fleet.models import Campaign, ChangeWatch, Target, TargetState
from fleet.models.watches import BAD
from provisioning.domain.text import duration


def watch_of(target: Target) -> ChangeWatch | None:
    return getattr(target.operation, "watch", None)


def why_canary_waits(campaign: Campaign, target: Target) -> str:
    """Says what a canary whose change has succeeded still waits for, if others wait for it."""
    watch, seconds = watch_of(target), campaign.canary_seconds
    if not (target.is_canary and watch and campaign.count(TargetState.WAITING)):
        return ""
    if watch.is_bad or watch.has_passed(seconds) or not seconds:
        return ""
    return f"It is watched for crashes, errors and latency: for {duration(seconds)}, or longer if in doubt."


def gone_bad(campaign: Campaign) -> QuerySet[Target]:
    """Returns the targets that have succeeded, and have had a bad verdict since."""
    bad = ChangeWatch.objects.filter(verdict__in=BAD, judged_at__gte=campaign.created_at)
    return campaign.targets.filter(
        state=TargetState.SUCCEEDED, deployment__in=bad.values("deployment"), operation__in=bad.values("pk")
    )


def wake_campaign_of(watch: ChangeWatch) -> None:
    own = Target.objects.filter(deployment=watch.deployment_id, operation=watch.pk)
    if target := (own if watch.is_bad else own.filter(state=TargetState.RUNNING)).first():
        triggers.look_now(pk=target.campaign_id, finished_at=None)
