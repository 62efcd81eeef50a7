"""Finds add-ons whose config differs from what Heroku was last sent, whatever the cause."""

from collections.abc import Callable
from functools import cache

from django.db import transaction
from django.utils import timezone

from fleet.heroku import config, triggers
from fleet.models import HerokuResource, ResourceState
from provisioning.models import DeploymentState
from provisioning.runtime import certificates

# A minute's share. Those that were compared longest ago go first.
BATCH = 1000


def compare() -> None:
    # One that is being tried again has its next look booked.
    settled = HerokuResource.objects.filter(state=ResourceState.PROVISIONED, attempts=0)
    ids = list(settled.order_by("compared_at").values_list("pk", flat=True)[:BATCH])
    batch = HerokuResource.objects.filter(pk__in=ids)
    # First, so that a row which cannot be read does not keep the later batches waiting.
    batch.update(compared_at=timezone.now())
    rows = batch.without_secrets().select_related("database__deployment")
    rows = rows.prefetch_related("database__users", "database__deployment__members")
    bundle = cache(certificates.bundle)
    behind = [resource.pk for resource in rows if _is_behind(resource, bundle)]
    with transaction.atomic():
        triggers.nudge(behind)


def _is_behind(resource: HerokuResource, bundle: Callable[[], str]) -> bool:
    assert resource.database
    if resource.database.state != DeploymentState.READY:
        return True
    return config.digest(config.of(resource, bundle)) != resource.pushed_digest
