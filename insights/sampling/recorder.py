"""Writes finished samples to SQL, in short transactions."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from uuid import UUID

from django.db import close_old_connections, transaction

from insights.history import figures
from insights.history.tiers import RAW
from insights.latest import member_series, save_latest, size_series
from insights.models import Point, Series
from insights.readings import DatabaseSize
from insights.sampling import deployments
from insights.sampling.sampler import Sampler
from insights.sampling.samples import Result, Sample, Sizes
from provisioning.models import Database, Member

logger = logging.getLogger(__name__)

# SQLite has one writer at a time, and an upgrade's next step may be waiting to be it.
RESULTS_PER_TRANSACTION = 50


def record_forever(sampler: Sampler) -> None:
    while True:
        batch = sampler.next_batch()
        try:
            record(batch)
        except Exception:
            logger.exception("Cannot record %d samples", len(batch))
            close_old_connections()


def record(results: Sequence[Result]) -> None:
    for start in range(0, len(results), RESULTS_PER_TRANSACTION):
        _store(results[start : start + RESULTS_PER_TRANSACTION])
    deployments.reconcile([result for result in results if isinstance(result, Sample)])


def _store(results: Sequence[Result]) -> None:
    rows = [_rows(result) for result in results]
    # PostgreSQL refuses to update one row twice in a statement; a member's later sample wins.
    latest = {series.id: series for series, _ in rows}
    with transaction.atomic():
        save_latest(list(latest.values()))
        Point.objects.bulk_create([point for _, point in rows], ignore_conflicts=True)
        _record_sightings([result for result in results if isinstance(result, Sample)])
        _record_storage([result for result in results if isinstance(result, Sizes)])


def _record_storage(measured: Sequence[Sizes]) -> None:
    if not measured:
        return
    sizes = {found.deployment_id: {size.name: size for size in found.databases} for found in measured}
    changed = []
    rows = Database.objects.live().filter(deployment__in=sizes)
    for database in rows.only("deployment", "namespace", "is_sandbox", "stored_bytes"):
        if (stored := _stored(database, sizes[database.deployment_id])) != database.stored_bytes:
            database.stored_bytes = stored
            changed.append(database)
    Database.objects.bulk_update(changed, ["stored_bytes"], batch_size=200)


def _stored(database: Database, sizes: Mapping[str, DatabaseSize]) -> int:
    if not database.is_sandbox:
        return sum(size.on_disk for size in sizes.values())
    own = sizes.get(database.namespace)
    return own.counted_for_quota if own else 0


def _record_sightings(samples: Sequence[Sample]) -> None:
    """Store each member's role and version. Most are unchanged, and those share one statement."""
    rows = Member.objects.filter(pk__in=[sample.target.member_id for sample in samples])
    known = list(rows.values_list("pk", "role", "version", "is_too_stale"))
    stored = {pk: (role, version) for pk, role, version, _ in known}
    _record_staleness(samples, {pk: is_too_stale for pk, _, _, is_too_stale in known})
    unchanged = defaultdict(list)
    for sample in samples:
        pk, reading = sample.target.member_id, sample.reading
        if stored.pop(pk, None) == (reading.role, reading.version):
            unchanged[reading.sampled_at].append(pk)
        else:
            Member(id=pk).record_observation(reading.role, reading.version, reading.sampled_at)
    for at, ids in unchanged.items():
        Member.objects.filter(pk__in=ids).exclude(seen_at__gt=at).update(seen_at=at)


def _record_staleness(samples: Sequence[Sample], stored: dict[UUID, bool]) -> None:
    said = {s.target.member_id: s.is_too_stale for s in samples if s.is_too_stale is not None}
    for pk, is_too_stale in said.items():
        if stored.get(pk) != is_too_stale:
            Member.objects.filter(pk=pk).update(is_too_stale=is_too_stale)


def _rows(result: Result) -> tuple[Series, Point]:
    if isinstance(result, Sample):
        series = member_series(result.target.deployment.id, result.target.member_id, result.reading)
        packed = figures.pack_reading(result.reading)
    else:
        series = size_series(result.deployment_id, result.databases, result.measured_at)
        packed = figures.pack_sizes(result.databases)
    return series, Point(
        series_id=series.id, step=RAW.step, at=int(series.sampled_at.timestamp()), figures=packed
    )
