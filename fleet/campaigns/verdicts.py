"""What a campaign makes of the watches that follow its changes."""

from django.db.models import QuerySet

from controlplane.times.durations import duration
from fleet.campaigns import triggers
from fleet.models import Campaign, ChangeWatch, Target, TargetState, WatchVerdict
from fleet.models.watches import BAD


def outcome(campaign: Campaign, target: Target) -> tuple[TargetState, str]:
    """Returns the state of a target whose change has succeeded, and the reason."""
    watch: ChangeWatch | None = getattr(target.operation, "watch", None)
    if watch and watch.is_bad:
        return TargetState.FAILED, f"After the change: {watch.summary}"
    seconds = campaign.canary_seconds
    if not (watch and seconds and target.is_canary and campaign.count(TargetState.WAITING)):
        return TargetState.SUCCEEDED, ""
    if watch.verdict == WatchVerdict.INTERRUPTED:
        # It has proved nothing, so another becomes the canary.
        return TargetState.SKIPPED, watch.summary
    if watch.verdict == WatchVerdict.NOT_MEASURED and not watch.well_at:
        # The version may hang.
        return TargetState.FAILED, f"After the change: {watch.summary}"
    if watch.has_passed(seconds):
        return TargetState.SUCCEEDED, ""
    how_long = f"for {duration(seconds)}, or longer if the result is unclear"
    return TargetState.RUNNING, f"It is watched for crashes, errors and latency: {how_long}."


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
