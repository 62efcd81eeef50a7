"""Automatic patch versions: a campaign that Changeover starts for the databases that opted in."""

from django.conf import settings
from django.db import transaction

from fleet.campaigns import preparation, requests, selection
from fleet.models import Campaign
from provisioning.domain.versions import Series, sort_key
from provisioning.models import Deployment, OperationState, Version
from provisioning.runtime.fitness import usable_stable_versions


def start_due() -> None:
    opted_in = Deployment.objects.filter(maintenance__auto_patch=True, state__in=selection.IN_SERVICE)
    if not (running := set(opted_in.values_list("version", flat=True).distinct())):
        return
    for series, newest in {Series.of(version): version for version in usable_stable_versions()}.items():
        if any(Series.of(version) == series and sort_key(version) < sort_key(newest) for version in running):
            _patch_to(newest)


def _patch_to(version: str) -> None:
    campaign = requests.draft(
        version,
        [str(Series.of(version))],
        notice_hours=settings.PATCH_NOTICE_HOURS,
        is_automatic=True,
        # Nobody is waiting for it, so its canary gets the whole watch.
        canary_seconds=int(settings.AFTER_CHANGE_SECONDS),
    )
    stopped = Campaign.objects.filter(is_automatic=True, version=version, state=OperationState.PAUSED)
    if not selection.chosen(campaign).exists() or stopped.exists():
        return
    with transaction.atomic():
        # Workers take turns here. The targets are stored at once, so the second finds nobody left.
        list(Version.objects.select_for_update(no_key=True).filter(version=version))
        waves, candidates = selection.line_up(campaign)
        if candidates:
            requests.begin(campaign)
            preparation.choose(campaign, waves, candidates)
            campaign.save()
