"""What the fleet adds to the alerts."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Count, Q, QuerySet

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, Found
from fleet.models import Campaign, ChangeWatch, HerokuResource, WatchVerdict
from fleet.models.watches import BAD
from provisioning.domain.text import counted, listed
from provisioning.domain.versions import Series, sort_key
from provisioning.models import Deployment, DeploymentState, OperationState
from provisioning.runtime.fitness import usable_and_unfit

# Most failed calls pass by themselves.
HEROKU_GRACE_PERIOD = timedelta(minutes=5)
# After this long on the version, its team is taken to have chosen to stay.
VERDICT_LIFETIME = timedelta(hours=24)
# The first catalogue has these two so that a patch can be tried. That is no news.
SHIPPED_PATCH = ("6.0.12", "6.0.16")
NOT_TAKEN_BACK = {
    OperationState.FAILED: " The change back failed.",
    OperationState.ROLLED_BACK: " The change back was itself rolled back.",
    OperationState.CANCELLED: " The change back was cancelled.",
}
_STUCK_ON_A_CRASH = Q(
    Q(revert=None) | Q(revert__state__in=list(NOT_TAKEN_BACK)), verdict=WatchVerdict.CRASHED
)


def halted_campaigns(now: datetime) -> Iterator[Found]:
    for campaign in Campaign.objects.filter(halted=True, state=OperationState.PAUSED):
        sentence = f"{campaign}: {campaign.reason}"
        yield None, None, Finding(Kind.CAMPAIGN_HALTED, str(campaign.pk), now, 1, sentence)


def new_patches(now: datetime) -> Iterator[Found]:
    """Yields each series' newest release, usable or known not to be, if a deployment runs an older one."""
    usable, unfit = usable_and_unfit()
    judged = sorted([*usable, *unfit], key=sort_key)
    running = Deployment.objects.filter(managed=True, state=DeploymentState.READY).values_list("version")
    counts = list(running.annotate(Count("pk"), opted_in=Count("pk", Q(maintenance__auto_patch=True))))
    for series, newest in {Series.of(version): version for version in judged}.items():
        behind = sorted(
            (sort_key(version), version, number, opted_in)
            for version, number, opted_in in counts
            if version.startswith(f"{series}.")
            and sort_key(version) < sort_key(newest)
            and (version, newest) != SHIPPED_PATCH
        )
        if behind:
            _, versions, numbers, automatic = zip(*behind, strict=True)
            they_run = counted(sum(numbers), "deployment runs", "deployments run")
            sentence = (
                f"MongoDB {newest} is available. {they_run} "
                f"{listed(versions, 'or')}, with automatic patches on for {sum(automatic):,}."
            )
            if newest in unfit:
                sentence += f" Changeover will not choose it. {unfit[newest]}"
            yield None, None, Finding(Kind.PATCH_AVAILABLE, newest, now, 1, sentence)


def regressions(now: datetime) -> Iterator[Found]:
    """Yields the changes that did worse than before, or that crashed and are taken back."""
    return _found(Kind.VERSION_REGRESSED, _bad_verdicts(now).exclude(_STUCK_ON_A_CRASH), now)


def crashes(now: datetime) -> Iterator[Found]:
    """Yields the changes that crashed, and that Changeover could not take back."""
    return _found(Kind.VERSION_CRASHED, _bad_verdicts(now).filter(_STUCK_ON_A_CRASH), now)


def _bad_verdicts(now: datetime) -> QuerySet[ChangeWatch]:
    return ChangeWatch.objects.filter(
        verdict__in=BAD,
        judged_at__gt=now - VERDICT_LIFETIME,
        is_superseded=False,
        deployment__state=DeploymentState.READY,
    )


def _found(kind: Kind, watches: QuerySet[ChangeWatch], now: datetime) -> Iterator[Found]:
    columns = ("pk", "operation__database", "operation__team", "operation__title", "summary", "revert__state")
    # One alert for each database, about its latest change.
    latest = {row[1]: row for row in watches.order_by("started_at").values_list(*columns)}
    for pk, database, team, title, summary, revert in latest.values():
        ending = NOT_TAKEN_BACK.get(revert, "")
        yield (
            database,
            team,
            Finding(kind, "", now, 1, f"After “{title}”: {summary}{ending}", operation_id=pk),
        )


def heroku_behind(now: datetime) -> Iterator[Found]:
    """Yields one finding for all failing add-ons, since an outage of Heroku fails them together."""
    failing = HerokuResource.objects.without_secrets().filter(failing_since__lte=now - HEROKU_GRACE_PERIOD)
    if settings.HEROKU_ENABLED and (first := failing.order_by("failing_since").first()):
        sentence = (
            f"{counted(failing.count(), 'add-on is', 'add-ons are')} out of date at Heroku. {first}: "
            f"{first.problem}"
        )
        yield None, None, Finding(Kind.HEROKU_BEHIND, "", now, 1, sentence)
