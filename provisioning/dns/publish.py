"""Makes the name server's records match the members of each deployment."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.utils import timezone
from filelock import FileLock, Timeout

from controlplane.accounts.models import Event
from provisioning.domain import dns_names
from provisioning.domain.dns_names import Record
from provisioning.drivers import name_server
from provisioning.engine import dispatch
from provisioning.engine.outcomes import ANY_HOST
from provisioning.models import PAUSE_STATES, Database, Deployment, DnsRecord, Host, Member, OperationState
from provisioning.models.operations import UNFINISHED

logger = logging.getLogger(__name__)

# Everything is sent again this often, for a name server that has lost it or a restored control plane.
REFRESH, RETRY = timedelta(hours=1), timedelta(seconds=20)
UNCONFIRMED = "the name server has not confirmed it"
BATCH, PASS_SECONDS = 100, 45
# After any other event, the members that applications connect to are the same.
CHANGES = {f"operation.{state}" for state in OperationState if state not in UNFINISHED}
CHANGES |= {"member.moved", "deployment.inventoried"}


@receiver(post_save, sender=Event)
def after_event(instance: Event, **_: Any) -> None:
    """Marks a deployment's records as due, in the transaction of what may have changed them."""
    if settings.DNS_ZONE and instance.kind in CHANGES and instance.database_id:
        deployment = Database.objects.filter(pk=instance.database_id).values("deployment")
        DnsRecord.objects.filter(deployment__in=deployment).update(due_at=timezone.now())
        transaction.on_commit(partial(dispatch.send, "publish_dns", ANY_HOST))


def reconcile() -> None:
    ends_at = time.monotonic() + PASS_SECONDS
    while settings.DNS_ZONE and time.monotonic() < ends_at and (due := _due()):
        if not publish(due):
            return


def _due() -> set[UUID]:
    late = DnsRecord.objects.filter(due_at__lte=timezone.now()).order_by("due_at")
    known = DnsRecord.objects.filter(deployment=OuterRef("deployment"), subject=OuterRef("pk"))
    new = _named().filter(~Exists(known))
    # After a restore of the control plane, the rows may name members that have moved since.
    unsure = Member.objects.filter(host__in=Host.objects.awaiting_inventory()).values("deployment")
    found = (rows.exclude(deployment__in=unsure).values_list("deployment", flat=True) for rows in (new, late))
    return {pk for pks in found for pk in pks[:BATCH]}


def _named() -> QuerySet[Database]:
    named = Database.objects.ready() | Database.objects.live().filter(deployment__state__in=PAUSE_STATES)
    return named.customers().filter(deployment__managed=True)


def publish(deployments: Collection[UUID]) -> bool:
    """Publishes these deployments' records, and returns whether the name server took them."""
    # One at a time on a machine, so that an older state does not overtake a newer.
    with suppress(Timeout), FileLock(settings.HOME.run / "dns.lock", timeout=2 * name_server.TIMEOUT_SECONDS):
        began, stored = timezone.now(), DnsRecord.objects.filter(deployment__in=deployments)
        wanted, before = list(_wanted(deployments, began)), {row.name: row for row in stored}
        fields = ["deployment", "subject", "type", "values", "due_at", "error"]
        stored.filter(due_at__lte=began).update(due_at=began + RETRY)
        changed = [row for row in wanted if _needs_sending(row, before.get(row.name), began)]
        DnsRecord.objects.bulk_create(
            changed, 200, update_conflicts=True, unique_fields=["name"], update_fields=fields
        )
        gone = _gone([before[name] for name in before.keys() - {row.name for row in wanted}])
        untouched = stored.filter(due_at=began + RETRY)
        try:
            if changed or gone:
                access = (settings.DNS_ZONE, settings.DNS_SERVER, settings.DNS_KEY)
                removed = [name for name in gone if name.endswith(f".{settings.DNS_ZONE}")]
                name_server.update(*access, [row.record for row in changed], removed)
        except name_server.UpdateFailed as error:
            logger.warning("DNS records were not published: %s", error)
            stored.filter(name__in=[*gone, *(row.name for row in changed)]).update(error=str(error))
            return False
        stored.filter(name__in=gone).delete()
        stored.filter(name__in=[row.name for row in changed]).update(sent_at=began, error="")
        # Not those that an event has made due again meanwhile.
        untouched.update(due_at=began + REFRESH)
        return True
    return False


def _needs_sending(row: DnsRecord, before: DnsRecord | None, now: datetime) -> bool:
    if not (before and before.sent_at) or before.error:
        return True
    return (before.record, before.deployment_id) != (
        row.record,
        row.deployment_id,
    ) or before.sent_at < now - REFRESH / 2


def _gone(unwanted: list[DnsRecord]) -> list[str]:
    """Leaves out a database that exists: its delete may yet fail, or it has been recovered elsewhere."""
    alive = set(
        Database.objects.live().filter(pk__in=[row.subject for row in unwanted]).values_list("pk", flat=True)
    )
    return [row.name for row in unwanted if row.subject not in alive]


def _wanted(deployments: Collection[UUID], now: datetime) -> Iterator[DnsRecord]:
    def row(deployment: Deployment, subject: UUID, record: Record) -> DnsRecord:
        fields = {"name": record.name, "type": record.type, "values": list(record.values)}
        return DnsRecord(
            deployment=deployment, subject=subject, due_at=now + RETRY, error=UNCONFIRMED, **fields
        )

    zone, databases = settings.DNS_ZONE, list(_named().filter(deployment__in=deployments))
    for deployment in Deployment.objects.filter(pk__in=deployments, managed=True).prefetch_related("members"):
        placed = [member for member in deployment.seeds if member.address and member.host_id]
        names = {member: dns_names.of_member(zone, member.pk, str(member.host_id)) for member in placed}
        # Before the records that point to them.
        for member, name in names.items():
            yield row(deployment, member.pk, dns_names.member_record(name, member.address))
        seeds = [(name, member.address) for member, name in names.items()]
        for database in (each for each in databases if each.deployment_id == deployment.pk):
            name = dns_names.of_database(zone, database.pk, database.namespace)
            for record in dns_names.database_records(name, seeds, database.namespace, deployment.replica_set):
                yield row(deployment, database.pk, record)


def published_name(database: Database) -> str | None:
    """Returns the database's name once it resolves. Resolvers would remember for a while that it did not."""
    if not settings.DNS_ZONE or database.holds_sandboxes:
        return None
    name = dns_names.of_database(settings.DNS_ZONE, database.pk, database.namespace)
    row = DnsRecord.objects.filter(name=name)
    if not row.exclude(sent_at=None).exists() and not row.exclude(error=UNCONFIRMED).exists():
        publish([database.deployment_id])
    return name if row.exclude(sent_at=None).exists() else None
