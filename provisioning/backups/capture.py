"""Keeps this host's oplog capturer running with current arguments, and stores a row for each slice."""

from collections import defaultdict
from dataclasses import asdict
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import BigIntegerField, Case, Max, Min, When
from django.utils import timezone
from filelock import FileLock
from msgspec import structs

from controlplane.accounts.events import record_event
from provisioning.backups import key, locations, parts
from provisioning.backups.jobs.capture import (
    CaptureArgs,
    Receipt,
    SetArgs,
    read_receipt,
    receipts_of,
    slice_request,
    stream_name,
)
from provisioning.backups.rules import window
from provisioning.backups.rules.window import Base, Chain
from provisioning.drivers import oplog
from provisioning.drivers.jobs import Job
from provisioning.models import BackupPolicy, Database, Member, OplogSlice
from provisioning.runtime.members import accesses

# A capturer outlives an upgrade. One that was started with arguments of an earlier form is replaced.
ARGS_FORMAT = 4


def _job() -> Job:
    return Job(settings.HOME.jobs / "capture")


def reconcile() -> None:
    job = _job()
    with FileLock(settings.HOME.run / "capture.lock", timeout=30):
        if job.has_args and job.args.get("form") != ARGS_FORMAT:
            job.stop()
        receipts = receipts_of(job)
        for path in receipts:
            _record_slice(read_receipt(path))
        args = CaptureArgs(_sets(), settings.OPLOG_SLICE_SECONDS, ARGS_FORMAT)
        if args.sets:
            key.ensure()
            job.start("provisioning.backups.jobs.capture", args)
        else:
            job.stop()
        if job.has_args:
            job.update(args)
        for path in receipts:
            path.unlink()


def request_slice(database_id: UUID) -> None:
    reconcile()
    for name in _job().args["sets"] if _job().process else ():
        if name.startswith(str(database_id)):
            slice_request(_job(), name).touch()


def _sets() -> dict[str, SetArgs]:
    ours = locations.captured_here(BackupPolicy.objects.filter(position__isnull=False))
    policies, members = list(ours.select_related("database__deployment")), defaultdict(list)
    if policies:
        for member in Member.objects.filter(deployment__in=ours.values("database__deployment")):
            members[member.deployment_id].append(member)
    access = accesses()
    return {
        stream_name(str(policy.pk), part): SetArgs(
            addresses=[m.address for m in own if m.part == part and m.address and not m.conf.arbiter],
            **asdict(access(policy.database.deployment.key, policy.database.deployment.tls)),
            position=position or 0,
        )
        for policy in policies
        if (own := members[policy.database.deployment_id])
        for part, position in (policy.part_positions or {"": policy.position}).items()
    }


@transaction.atomic
def _record_slice(receipt: Receipt) -> None:
    policy = BackupPolicy.objects.select_for_update(no_key=True).filter(pk=UUID(receipt.database)).first()
    if not policy:
        return
    # Chain by the stored rows, which after a restore can be older than what the capturer knows.
    slices = policy.database.oplog_slices.filter(part=receipt.part)
    follows = slices.filter(last__gte=receipt.after, after__lte=receipt.after).first()
    chain = follows.chain if follows else receipt.after
    row = structs.asdict(receipt) | {"database": policy.database, "chain": chain}
    # A host that was away reports late, and a merge may have removed what others captured too.
    if not slices.filter(after__lte=receipt.after, last__gte=receipt.last, is_damaged=False).exists():
        OplogSlice.objects.get_or_create(
            database_id=policy.pk, part=receipt.part, last=receipt.last, defaults=row
        )
    reached = policy.part_positions.get(receipt.part) if receipt.part else policy.position
    if policy.position is None or reached is None or reached >= receipt.last:
        return
    if reached < receipt.after:
        _record_gap(policy)
    if receipt.part:
        # A cluster is captured as far as its slowest part, and without a gap since the last in any.
        policy.part_positions[receipt.part] = receipt.last
        policy.position, policy.chain = min(policy.part_positions.values()), max(chain, policy.chain or 0)
        policy.captured_at = oplog.timestamp_of(policy.position).as_datetime()
    else:
        policy.position, policy.chain, policy.captured_at = receipt.last, chain, receipt.last_at
    policy.save()


def _record_gap(policy: BackupPolicy) -> None:
    """Records a gap in the captured oplog, and schedules the backup that ends it."""
    policy.hole_found_at = policy.next_backup_at = timezone.now()
    message = f"Part of the oplog of {policy.database} was overwritten before it was captured."
    record_event(policy.database, "backup.hole", message)


def bases_of(database: Database) -> list[Base]:
    rows = database.backups.sound().exclude(position=None).order_by("position")
    rows = rows.exclude(pk__in=locations.on_agents(rows).values("pk"))
    return [Base(*row) for row in rows.values_list("position", "consistent_at")]  # type: ignore[arg-type]


def chains_of(database: Database) -> list[Chain]:
    """Lists the unbroken runs of captured oplog. A cluster's are those that all of its parts share."""
    if not database.deployment.is_sharded:
        return _chains_of(database, "")
    found = []
    for first, period in window.periods(bases_of(database), parts.joins_of(database)):
        backup = database.backups.sound().filter(position=first.position).first() if first else None
        found += window.shared(
            period, [_chains_of(database, row.part) for row in backup.parts] if backup else []
        )
    return found


def _chains_of(database: Database, part: str) -> list[Chain]:
    """A damaged slice ends a chain, and its last entry starts one."""
    slices = database.oplog_slices.filter(part=part)
    breaks = slices.filter(is_damaged=True).order_by("-last").values_list("last", flat=True)
    run = Case(
        *(When(last__gte=last, then=last) for last in breaks), default=0, output_field=BigIntegerField()
    )
    start = Case(When(is_damaged=True, then="last"), default="after")
    rows = slices.values("chain", run=run).annotate(a=Min(start), b=Max("last"), c=Max("last_at"))
    return [Chain(*row) for row in rows.order_by("a").values_list("a", "b", "c")]
