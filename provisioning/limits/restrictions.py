"""Records which databases are at a limit, and lifts their restrictions. The watchdog only imposes them."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from itertools import groupby
from operator import attrgetter

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone
from pymongo.errors import PyMongoError

from controlplane.accounts.events import record_event
from provisioning.domain import cluster, limits
from provisioning.domain.limits import Restriction
from provisioning.domain.observation import MemberRole
from provisioning.domain.sizes import MEGABYTE
from provisioning.domain.text import megabytes
from provisioning.drivers import restrictions
from provisioning.drivers.connections import Client, Endpoint, command, connected
from provisioning.models import Database, Deployment, Host, Member, Topology
from provisioning.runtime import members

logger = logging.getLogger(__name__)

# For this long after a restriction, the owner is likely to be deleting, and waiting for the writes to return.
RECENT = timedelta(hours=1)
TIMEOUT_SECONDS = 20


def enforce(only_recent: bool = False) -> bool:
    """Reconciles the databases that are at a limit.

    Returns whether any was restricted recently, and so is worth another check before the next round.
    """
    recently = timezone.now() - RECENT
    is_large = Q(is_sandbox=True, stored_bytes__gt=F("plan__storage_gb") * 2**30)
    notable = is_large | Q(restricted_at__isnull=False)
    rows = (
        Database.objects.ready()
        .filter(Q(restricted_at__gt=recently) if only_recent else notable)
        .exclude(deployment__topology=Topology.STANDALONE, deployment__members__host__in=Host.objects.away())
        .select_related("plan", "deployment")
    )
    found = list(rows.order_by("deployment"))
    for deployment, neighbours in groupby(found, attrgetter("deployment")):
        for database in neighbours:
            # One that cannot be measured must not lift the others' limits, or keep their writes stopped.
            if not reconcile(database) and not _answers(deployment):
                break
    return any(database.restricted_at and database.restricted_at > recently for database in found)


def _endpoint(deployment: Deployment) -> Endpoint:
    return members.leader(deployment, cluster.ROUTERS if deployment.is_sharded else "")


def _answers(deployment: Deployment) -> bool:
    with suppress(PyMongoError):
        return bool(command(_endpoint(deployment), {"ping": 1}))
    return False


def reconcile(database: Database) -> bool:
    """Measures a database, applies the restriction that it needs, and returns whether that worked.

    The row is marked first and cleared last, so no crash leaves a restriction unmarked.
    """
    if database.is_migrating:
        return True
    try:
        with connected(_endpoint(database.deployment), TIMEOUT_SECONDS) as client:
            if restriction := _measure(database, client):
                _mark(database, restriction)
            restrictions.apply(client, database.namespace, restriction, database.deployment.is_shared)
        if restriction == Restriction.SPACE:
            _compact(database)
    except PyMongoError as error:
        logger.warning("Could not check the limits of %s: %s", database.pk, type(error).__name__)
        return False
    _mark(database, restriction)
    return True


def _compact(database: Database) -> None:
    """Compacts on every member, since that is not replicated. The primary, which is measured, is last."""
    rows = database.deployment.members.exclude(role__in=(MemberRole.DOWN, MemberRole.ARBITER))
    for member in sorted(rows, key=lambda member: member.role == MemberRole.PRIMARY):
        with (
            suppress(PyMongoError),
            connected(members.endpoint(database.deployment, member.address), TIMEOUT_SECONDS) as client,
        ):
            restrictions.compact(client, database.namespace)


def _measure(database: Database, client: Client) -> Restriction:
    rows = list(database.deployment.members.filter(file_limit__gt=0))
    if not database.is_sandbox:
        leaders = (member for member in rows if member.role in (MemberRole.PRIMARY, MemberRole.STANDALONE))
        is_full = any(leader.files >= lowest_file_limit(leader, rows) for leader in leaders)
        return Restriction.FILES if is_full else Restriction.NONE
    usage = restrictions.usage(client, database.namespace)
    if usage.stored_bytes != database.stored_bytes:
        database.stored_bytes = usage.stored_bytes
        Database.objects.filter(pk=database.pk).update(stored_bytes=usage.stored_bytes)
    files, file_limit = max(((row.files, row.file_limit) for row in rows), default=(0, 0))
    places = database.plan.sandboxes if database.plan else 1
    server = limits.SharedServer(files, file_limit, places, settings.MIN_FREE_DISK_MB * MEGABYTE)
    return limits.sandbox_restriction(usage, database.quota_bytes or 0, server)


def lowest_file_limit(member: Member, rows: Iterable[Member]) -> int:
    """Returns the lowest file limit among the set's data members, which all get the same files, or 0."""
    own = (row.file_limit for row in rows if row.part == member.part and not row.conf.arbiter)
    return min(filter(None, own), default=0)


@transaction.atomic
def _mark(database: Database, restriction: Restriction) -> None:
    before, now = database.restriction, timezone.now()
    if restriction == before:
        return
    database.restriction, database.restricted_at = restriction, now if restriction else None
    row = Database.objects.live().filter(pk=database.pk, restriction=before)
    if row.update(restriction=restriction, restricted_at=database.restricted_at):
        _record_events(database, Restriction(before), restriction)


def _record_events(database: Database, before: Restriction, now: Restriction) -> None:
    if Restriction.QUOTA in (before, now):
        stored, quota = database.stored_bytes, database.quota_bytes or 0
        use = f"{database} holds {megabytes(stored)} of its quota of {megabytes(quota)}."
        kind, outcome = (
            ("sandbox.over_quota", "Inserts and updates are refused until enough is deleted.")
            if now == Restriction.QUOTA
            else ("sandbox.under_quota", "" if now else "It accepts inserts and updates again.")
        )
        record_event(database, kind, f"{use} {outcome}".strip(), stored_bytes=stored, quota_bytes=quota)
    if now not in (Restriction.NONE, Restriction.QUOTA):
        record_event(database, "limit.reached", f"{database}: {database.why_restricted}", cause=now)
    elif not now and before != Restriction.QUOTA:
        record_event(database, "limit.lifted", f"{database} is within its limits again.", cause=before)
