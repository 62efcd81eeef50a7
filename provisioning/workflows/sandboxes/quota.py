"""Stops a sandbox's growth while it is over its quota. SQL picks the few to look at."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from itertools import groupby
from operator import attrgetter

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone
from pymongo.errors import PyMongoError

from provisioning.drivers import sandboxes
from provisioning.drivers.connections import Endpoint, command
from provisioning.models import Database, Host
from provisioning.rules.wording import megabytes
from provisioning.workflows.sandboxes.server import server_of

logger = logging.getLogger(__name__)

# For this long its owner is likely to be deleting, and waiting for the writes to return.
RECENT = timedelta(hours=1)


def enforce(only_recent: bool = False) -> bool:
    """Returns whether any has recently gone over, and so is worth another look before the next round."""
    recently = timezone.now() - RECENT
    notable = Q(stored_bytes__gt=F("plan__storage_gb") * 2**30) | Q(over_quota_since__isnull=False)
    rows = (
        Database.objects.ready()
        .filter(Q(over_quota_since__gt=recently) if only_recent else notable, is_sandbox=True)
        .exclude(deployment__members__host__in=Host.objects.away())
        .select_related("plan", "deployment")
    )
    found = list(rows.order_by("deployment"))
    for deployment, neighbours in groupby(found, attrgetter("deployment")):
        _settle_all(neighbours, server_of(deployment))
    return any(sandbox.over_quota_since and sandbox.over_quota_since > recently for sandbox in found)


def _settle_all(neighbours: Iterable[Database], server: Endpoint) -> None:
    """One that cannot be measured in time must not lift the others' quotas, or keep their writes stopped."""
    for sandbox in neighbours:
        try:
            _settle(sandbox, server)
        except PyMongoError as error:
            logger.warning("Could not check the quota of %s: %s", sandbox.pk, error)
            if not _answers(server):
                return


def _answers(server: Endpoint) -> bool:
    with suppress(PyMongoError):
        return bool(command(server, {"ping": 1}))
    return False


def _settle(sandbox: Database, server: Endpoint) -> None:
    """On a fresh figure. The mark is set first and cleared last, so a crash leaves none locked unmarked."""
    stored = sandboxes.stored_bytes(server, sandbox.namespace)
    if stored != sandbox.stored_bytes:
        Database.objects.filter(pk=sandbox.pk).update(stored_bytes=stored)
    if is_over := stored > (sandbox.quota_bytes or 0):
        _mark(sandbox, stored, is_over)
    sandboxes.allow_growth(server, sandbox.namespace, not is_over)
    _mark(sandbox, stored, is_over)


def _mark(sandbox: Database, stored: int, is_over: bool) -> None:
    if is_over == bool(sandbox.over_quota_since):
        return
    sandbox.over_quota_since, quota = timezone.now() if is_over else None, sandbox.quota_bytes or 0
    use = f"{sandbox} holds {megabytes(stored)} of its quota of {megabytes(quota)}."
    kind, outcome = (
        ("sandbox.over_quota", "Inserts and updates are refused until enough is deleted.")
        if is_over
        else ("sandbox.under_quota", "It takes inserts and updates again.")
    )
    with transaction.atomic():
        unturned = Database.objects.live().filter(pk=sandbox.pk, over_quota_since__isnull=is_over)
        if unturned.update(over_quota_since=sandbox.over_quota_since):
            sandbox.tell(kind, f"{use} {outcome}", stored_bytes=stored, quota_bytes=quota)
