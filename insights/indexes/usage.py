"""Counts index use while nobody looks: now and then, and before members restart."""

import logging
import time
from collections import defaultdict
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.utils import timezone
from pymongo.errors import PyMongoError

from insights.indexes import history
from insights.indexes.counters import Counter, collections_in, counters_in, data_members, namespaces_on
from insights.indexes.models import IndexCount, IndexUse
from insights.profiler.models import KEEP_SHAPES, SlowShape
from provisioning.drivers.connections import connected
from provisioning.engine import dispatch, workflows
from provisioning.models import Database, DeploymentState, Operation, Topology
from provisioning.runtime import members

logger = logging.getLogger(__name__)

PASS_SECONDS = 45
TIMEOUT_SECONDS = 20


@receiver(post_save, sender=Operation)
def count_before_restart(instance: Operation, created: bool, **_: Any) -> None:
    if created and instance.kind in workflows.kinds(lambda workflow: workflow.stops_members):
        message = ("count_index_use", "sampling", str(instance.deployment_id))
        transaction.on_commit(lambda: dispatch.send(*message, of_app="insights.advice"))


def prioritize(deployment_id: UUID) -> None:
    """Make a deployment's index counts due first. Of sandboxes, only those whose indexes were viewed."""
    overdue = timezone.now() - timedelta(days=365)
    own = Database.objects.ready().filter(deployment=deployment_id, deployment__is_shared=False)
    own = own.exclude(deployment__topology=Topology.SHARDED)
    rows = [IndexCount(database=database, due_at=overdue) for database in own]
    IndexCount.objects.bulk_create(rows, ignore_conflicts=True)
    IndexCount.objects.filter(database__deployment=deployment_id).update(due_at=overdue)


def count_due() -> None:
    ends_at = time.monotonic() + PASS_SECONDS
    while time.monotonic() < ends_at:
        due = IndexCount.objects.filter(due_at__lte=timezone.now())
        if not (row := due.select_related("database__deployment").order_by("due_at").first()):
            return
        if due.filter(pk=row.pk).update(due_at=timezone.now() + history.COUNT_EVERY):
            _count_or_clean_up(row.database)


def _count_or_clean_up(database: Database) -> None:
    shapes = SlowShape.objects.filter(database=database)
    if database.deleted_at:
        for rows in (
            shapes,
            IndexUse.objects.filter(database=database),
            IndexCount.objects.filter(pk=database),
        ):
            rows.delete()
    elif database.state == DeploymentState.READY:
        shapes.filter(last_at__lt=timezone.now() - KEEP_SHAPES).delete()
        count(database)


def count(database: Database) -> None:
    """Record a database's index use. It reads counters and no data, over the control plane's connections."""
    counted: dict[str, dict[str, list[Counter]]] = defaultdict(dict)
    primary, collections = "", {}
    for member in data_members(database):
        try:
            with connected(members.endpoint(database.deployment, member.address), TIMEOUT_SECONDS) as client:
                leads = client.admin.command("hello")["isWritablePrimary"]
                found = {db: list(collections_in(client[db])) for db in namespaces_on(client, database)}
                for db, names in found.items():
                    counted[db][member.address] = counters_in(client[db], names)
        except PyMongoError as error:
            logger.info("Index use on %s was not counted: %s", member, type(error).__name__)
            continue
        if leads:
            primary, collections = member.address, found
    if primary:
        uses, present = IndexUse.objects.filter(database=database), [*map(database.choosing, collections)]
        for each in present:
            known = uses.filter(namespace=each.chosen).values_list("collection", flat=True)
            db = each.chosen_namespace
            history.record(each, primary, counted[db], {*collections[db], *known})
        uses.exclude(namespace__in=[each.chosen for each in present]).delete()
        IndexCount.objects.filter(database=database).update(counted_at=timezone.now())
